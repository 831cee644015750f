// A reloaded page: shows each card once, and has the finished chat put back into the cell's outputs.
const isNewOffer = firstSight();

function hideRepeats(missed) {
  const marks = (root) => [...root.querySelectorAll("[data-agent-card]")];
  const inCell = marks(cellOf(missed)), saved = inCell.filter((card) => !card.closest(".agent-magics-missed"));
  const [savedIds, keptIds] = [saved, inCell.filter((card) => card.closest(".agent-magics-missed"))]
    .map((cards) => new Set(cards.map((card) => card.dataset.agentCard)));
  for (const card of keptIds.size ? saved : []) card.hidden = !keptIds.has(card.dataset.agentCard); // taken back
  let isTwin = false; // a chart goes with the card before it
  for (const piece of missed.querySelectorAll(".jp-OutputArea-child, .agent-magics-html")) {
    const mark = piece.querySelector("[data-agent-card]")?.dataset.agentCard;
    if (mark) isTwin = savedIds.has(mark);
    piece.classList.toggle("agent-magics-twin", isTwin);
  }
}

// Whether running the cell would clear nothing but cards, and interrupt nobody's typing.
function isSafeToRun(cell) {
  const outputs = [...cell.querySelectorAll(".jp-Cell-outputArea > .jp-OutputArea-child > .jp-OutputArea-output")];
  const isOurs = (output) => !output.hasChildNodes() || output.querySelector("[data-agent-card], .agent-magics-panel");
  return outputs.every(isOurs) && !isEditable(document.activeElement);
}

function runCell(cell) {
  const before = document.activeElement;
  cell.focus({ preventScroll: true });
  pressIn(cell, { key: "Enter", code: "Enter", keyCode: 13, [/Mac/.test(navigator.platform) ? "metaKey" : "ctrlKey"]: true });
  setTimeout(() => before.isConnected && before.focus({ preventScroll: true }), 100);
}

watchers.push(() => {
  all("missed").forEach(hideRepeats);
  for (const button of all("keep")) if (isSafeToRun(cellOf(button)) && isNewOffer(button)) button.click();
  for (const ready of all("ready-to-keep")) { // a widget that is cleared while it is being laid out raises an error
    if (isNewOffer(ready) && ready.closest(".jp-Cell")) requestAnimationFrame(() => setTimeout(runCell, 100, cellOf(ready)));
  }
});
