// An OIDC provider on loopback: node provider.js REDIRECT_URI [register]
// It prints its issuer, and then the grant type of each token that it issues.
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [redirect, register] = process.argv.slice(2);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const provider = new Provider(issuer, {
  clients: [
    { client_id: "fixed", token_endpoint_auth_method: "none", redirect_uris: [redirect], grant_types: ["authorization_code", "refresh_token"] },
    { client_id: "service", client_secret: "service-secret", response_types: [], grant_types: ["client_credentials"] },
  ],
  scopes: ["openid", "offline_access", "mcp"],
  features: {
    registration: { enabled: Boolean(register) },
    clientCredentials: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: { getResourceServerInfo: () => ({ scope: "mcp", audience: "omni", accessTokenFormat: "jwt" }) },
  },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  ttl: { AccessToken: (ctx) => (ctx.oidc.params.grant_type === "refresh_token" ? 3600 : 1) },
});
provider.on("grant.success", (ctx) => console.log("grant", ctx.oidc.params.grant_type));
server.on("request", provider.callback());
console.log("issuer", issuer);
