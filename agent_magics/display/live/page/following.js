// Keeps the foot of a running chat in view, until the person scrolls away from it.
const MARGIN = 12, NEAR = 48, MS_TO_SETTLE = 1000;
const views = new Map();
const isNewPanel = firstSight();
let actedAt = 0; // when the person last did something that may scroll
for (const type of ["wheel", "touchmove", "pointerdown"]) listen(type, () => (actedAt = Date.now()));
listen("keydown", ({ key, target }) => (key?.startsWith("Page") || !target.matches?.(".agent-magics-field")) && (actedAt = Date.now()));

class View {
  constructor(cell) {
    Object.assign(this, { cell, scroller: cell.closest(".jp-WindowedPanel-outer") });
    this.isFollowing = this.isFootInView(NEAR + this.scroller.clientHeight / 4);
    this.remember();
    this.update = this.update.bind(this);
    this.sizes = new ResizeObserver(this.update);
    this.sizes.observe(cell);
    this.scroller.addEventListener("scroll", this.update);
  }

  // How far the chat's foot is below the window's.
  get overhang() {
    const foot = all("inspector", this.cell).length ? all("live", this.cell)[0] : this.cell;
    return foot ? foot.getBoundingClientRect().bottom + MARGIN - this.scroller.getBoundingClientRect().bottom : 0;
  }

  isFootInView(slack, overhang = this.overhang) { return overhang < slack && overhang > -this.scroller.clientHeight; }
  remember() { this.last = { top: this.scroller.scrollTop, overhang: this.overhang }; }

  update() {
    if (!this.cell.offsetParent) return; // its notebook is hidden
    const moved = this.scroller.scrollTop - this.last.top;
    // The page also moves when something in it shrinks, but then the foot stays in view.
    if (moved < -1) this.isFollowing = this.isFootInView(2) || this.isFootInView(2, this.last.overhang - moved);
    // After Run All, JupyterLab itself scrolls on to the last cell.
    if (moved > 1 && this.isFollowing && this.revealedAt > actedAt) this.reveal();
    else if (moved > 1) this.isFollowing = this.isFootInView(NEAR) || this.isFootInView(NEAR, this.last.overhang - moved);
    const hasShrunkAway = this.overhang < this.last.overhang - moved - 1 && this.overhang < -0.75 * this.scroller.clientHeight;
    if (this.isFollowing && (this.overhang > 1 || hasShrunkAway) && !isTypingOutside(this.cell)) this.scroller.scrollTop += this.overhang;
    // Notebook 7 puts long outputs into a scrolling box once the chat has ended.
    const outputs = this.cell.querySelector(".jp-OutputArea");
    if (this.isFollowing && outputs) outputs.scrollTop = outputs.scrollHeight;
    this.remember();
  }

  reveal() {
    if (!this.isFootInView(0)) this.scroller.scrollTop += this.overhang;
    Object.assign(this, { isFollowing: true, revealedAt: Date.now() });
    this.remember();
  }

  close() {
    this.sizes.disconnect();
    this.scroller.removeEventListener("scroll", this.update);
    views.delete(this.cell);
  }
}

function viewOf(cell) {
  if (!views.has(cell) && cell.closest(".jp-WindowedPanel-outer")) views.set(cell, new View(cell));
  return views.get(cell);
}

// Whether the chat has been on screen already, so that the person chooses whether to look at it.
const isWatched = (cell) => views.get(cell)?.revealedAt;

function follow(cell) {
  const view = viewOf(cell);
  if (!view) return all("live", cell).at(-1)?.scrollIntoView({ block: "nearest" });
  view.reveal();
}

// In JupyterLab the panel keeps its output, so that it is never drawn anew. This shows it below the later outputs.
function pin(panel) {
  const output = panel.closest(".jp-OutputArea-child");
  output?.classList.add("agent-magics-pinned");
  output?.parentElement.classList.add("agent-magics-outputs");
}

watchers.push(() => {
  for (const panel of all("live").filter(isNewPanel)) {
    if (!panel.closest(".agent-magics-inspector")) pin(panel);
    viewOf(cellOf(panel));
  }
  for (const area of all("outputs")) area.classList.toggle("agent-magics-outputs", all("pinned", area).length > 0);
  for (const view of views.values()) { // the last card may come after the panel has gone
    if (all("live", view.cell).length) view.closing = clearTimeout(view.closing);
    else view.closing ??= setTimeout(() => view.close(), MS_TO_SETTLE);
  }
});
