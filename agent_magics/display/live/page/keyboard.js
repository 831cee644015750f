// Who has the keyboard. While a reply box holds it, no plain key reaches the notebook, which would take it for a command.
let holder = null, isPointerDown = false;

function giveKeyboard(box) {
  holder = box;
  box.isAway = false;
  box.field.focus({ preventScroll: true });
}

// Gives the box the keyboard, unless the person is writing elsewhere. True if it has it now.
function offerKeyboard(box) {
  if (holder !== box && !isTypingOutside(box.panel)) giveKeyboard(box);
  return holder === box;
}

// Returns the keyboard to the notebook, in the chat's "own" cell or the "next". Gives what has the focus now.
function leave({ cell, home }, where) {
  const next = where === "next" && cell.nextElementSibling?.closest(".jp-Cell");
  const target = home?.isConnected ? home : next || cell;
  holder = null;
  if (target === home) home.tabIndex = -1;
  document.activeElement.blur();
  target.focus({ preventScroll: true });
  setTimeout(look);
  return target;
}

function keyInBox(box, event) {
  event.stopPropagation(); // JupyterLab would swallow a line break
  // 229 is an input method's key in Safari, which has ended the composition by then.
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Escape") leave(box, box.hasEnded ? "next" : "own");
  else if (event.key !== "Enter") return;
  else if ((box.isLeaving || !box.place) && !box.unsent && event.shiftKey) pressIn(leave(box, "next"), event);
  else if (event.shiftKey) return;
  else box.submit();
  event.preventDefault();
}

// Whether the key is for the reply box, though the focus is on a button or a selection in a card.
function isForBox({ key, target, ctrlKey, metaKey, altKey }) {
  if (isEditable(target) || /^(Tab|Shift|Control|Alt|Meta|Page\w+|F\d+)$/.test(key)) return false;
  if (key === "Enter" || key === " ") return !target.matches("button, summary, a");
  if (key.startsWith("Arrow")) return target === holder.cell;
  return !(ctrlKey || metaKey) || altKey || key === "v"; // Windows reports AltGr as Ctrl and Alt
}

listen("keydown", (event) => {
  if (!event.isTrusted && !event.target.matches?.(".agent-magics-field")) return;
  if ((event.ctrlKey || event.metaKey) && !event.altKey && event.key === "s" && event.target.closest(".jp-Cell .agent-magics")) {
    event.preventDefault();
    pressIn(cellOf(event.target), event);
  } else if (event.target.matches(".agent-magics-field")) {
    keyInBox(boxAround(event.target), event);
  } else if ((holder ??= event.target === document.body ? awayIn(document.body) : null) && isForBox(event)) {
    giveKeyboard(holder);
    keyInBox(holder, event);
  }
});

// A box on screen that had the keyboard until the person went to another tab or a menu.
const awayIn = (element) => [...boxes.values()].find((box) => box.isAway && element.contains(box.node) && box.node.offsetParent) ?? null;

function passKeyboard(box, target) {
  const notebook = target.closest(".jp-Notebook");
  if (holder && !box) holder.isAway = !notebook?.contains(holder.node);
  else if (!box && notebook) boxes.forEach((other) => (other.isAway &&= !notebook.contains(other.node)));
  holder = box;
}

listen("focusin", ({ target }) => {
  const isBeside = holder?.place && holder.cell.contains(target) && !target.closest(".jp-InputArea");
  const returning = target.matches(".jp-Cell, .jp-Notebook") ? awayIn(target) : null;
  passKeyboard(boxAround(target) ?? (isBeside ? holder : returning), target);
  setTimeout(look);
});

listen("pointerdown", ({ target }) => {
  const isInChat = (box) => box.place && box.cell.contains(target) && target.closest(".jp-OutputArea, .agent-magics");
  passKeyboard(boxAround(target) ?? [...boxes.values()].find(isInChat) ?? null, target);
  isPointerDown = true;
});

for (const type of ["pointerup", "pointercancel"]) {
  listen(type, () => {
    isPointerDown = false;
    setTimeout(() => { // after the click
      holder ??= boxAround(document.activeElement) ?? null; // a toolbar's button takes no focus
      if (holder && getSelection().isCollapsed && !isEditable(document.activeElement)) giveKeyboard(holder);
      look();
    });
  });
}

watchers.push(() => {
  for (const root of document.getElementsByClassName("agent-magics")) root.dataset.lmSuppressShortcuts = "true";
  if (holder && [document.body, holder.cell].includes(document.activeElement) && !isPointerDown && getSelection().isCollapsed) giveKeyboard(holder);
});
