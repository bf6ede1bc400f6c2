const maxRows = 500;
const calls = /** @type {HTMLTableSectionElement} */ (document.getElementById("calls"));
const status = /** @type {HTMLElement} */ (document.getElementById("status"));
const source = new EventSource(calls.dataset.live ?? "");

source.onopen = () => {
  status.textContent = "New calls appear live.";
};
source.onerror = () => {
  status.textContent = "Not connected.";
};
// The server renders each row, and escapes its text.
source.onmessage = (/** @type {MessageEvent<string>} */ event) => {
  calls.insertAdjacentHTML("afterbegin", JSON.parse(event.data));
  calls.rows[maxRows]?.remove();
};
