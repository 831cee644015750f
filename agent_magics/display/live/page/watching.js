// What the other scripts share. They are joined into one scope, with this one first.
const all = (name, root = document) => [...root.getElementsByClassName(`agent-magics-${name}`)];
const cellOf = (element) => element.closest(".jp-Cell") ?? document.body;
const isEditable = (element) => element.isContentEditable || element.matches("input, textarea, select, iframe");
const sync = (field) => field.dispatchEvent(new Event("change", { bubbles: true })); // a widget sends its text on this
const drafts = (() => { try { return sessionStorage; } catch { return {}; } })();
// On the window and before all others, since JupyterLab listens on the document.
const listen = (type, listener) => addEventListener(type, listener, { capture: true });

// Gives a function that is true only the first time it sees an element.
function firstSight() {
  const seen = new WeakSet();
  return (element) => !seen.has(element) && Boolean(seen.add(element));
}

function made(tag, name, properties = {}) {
  return Object.assign(document.createElement(tag), { className: `agent-magics-${name}` }, properties);
}

// Whether the person is writing in something other than `own`.
function isTypingOutside(own) {
  const active = document.activeElement;
  if (!active || own.contains(active) || !isEditable(active)) return false;
  if (active.closest(".agent-magics-ended")) return Boolean(active.value);
  // Running a notebook's last cell leaves the cursor in a new, empty one.
  return !(active.isContentEditable && !active.textContent.trim() && active.closest(".jp-Notebook")?.contains(own));
}

// Presses one of the notebook's shortcuts, as if `cell` had the focus.
function pressIn(cell, { key, code, keyCode, ctrlKey, metaKey, shiftKey }) {
  const keys = { key, code, keyCode, ctrlKey, metaKey, shiftKey };
  cell.dispatchEvent(new KeyboardEvent("keydown", { ...keys, bubbles: true, cancelable: true }));
}

// Each watcher is called whenever the page has changed.
const watchers = [];
const look = () => watchers.forEach((watcher) => watcher());
let nextLook = 0;
new MutationObserver(() => {
  look();
  clearTimeout(nextLook);
  nextLook = setTimeout(look); // a widget gets its classes just after it appears
}).observe(document.body, { childList: true, subtree: true });
setTimeout(look);
