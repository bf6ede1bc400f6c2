// Uses Omni through the official TypeScript SDK: node client.js legacy|auto [URL]
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, url] = process.argv.slice(2);
const client = new Client({ name: "interop", version: "1" }, { versionNegotiation: { mode }, capabilities: { elicitation: { form: {} } } });
let question;
client.setRequestHandler("elicitation/create", (request) => {
  question = request.params.message;
  return { action: "accept", content: { name: "Tester" } };
});
await client.connect(
  url ? new StreamableHTTPClientTransport(new URL(url)) : new StdioClientTransport({ command: "omni", args: ["serve"], env: process.env }),
);
assert.equal(client.getNegotiatedProtocolVersion(), mode === "legacy" ? "2025-11-25" : "2026-07-28");
assert.equal((await client.listTools()).tools.length, 4);

async function call(name, args, options) {
  const result = await client.callTool({ name, arguments: args }, options);
  assert.ok(!result.isError, JSON.stringify(result));
  return result.content;
}

async function findAndCall(query, args, projection = {}, options = {}) {
  const { server, tool } = JSON.parse((await call("discover_tools", { query }))[0].text).tools[0];
  return call("invoke_tool", { server, tool, arguments: args, ...projection }, options);
}

const [file, weather, forecast] = await Promise.all([
  findAndCall("read a text file", { path: `${process.cwd()}/files/small.json` }, { jq: ".content | fromjson | .answer" }),
  findAndCall("structured content", { location: "Chicago" }, { fields: ["temperature"] }),
  findAndCall("forecast of tides", { port: "Brest" }, { fields: ["tides.height"] }),
]);
assert.equal(file[0].text, "42");
assert.deepEqual(Object.keys(JSON.parse(weather[0].text)), ["temperature"]);
assert.equal(forecast[0].text, '{"tides":[{"height":6.1},{"height":1.4}]}');

const steps = [];
await findAndCall("long running operation", { duration: 0.6, steps: 3 }, {}, { onprogress: (report) => steps.push(report.progress) });
assert.deepEqual(steps.slice(0, 2), [1, 2]); // the SDK may drop a report that arrives with the result

const image = (await findAndCall("tiny image", {})).find((block) => block.type === "image");
assert.equal(Buffer.from(image.data, "base64").toString("latin1", 1, 4), "PNG");

const { uri } = (await findAndCall("resource links", { count: 2 })).findLast((block) => block.type === "resource_link");
const [read] = await call("invoke_tool", { server: "omni", tool: "read_resource", arguments: { server: "everything", uri } });
assert.equal(read.resource.uri, uri);

assert.match(JSON.stringify(await findAndCall("trigger-elicitation-request", {})), /Tester/);
assert.match(question, /^\[everything\] /);
await client.close();
