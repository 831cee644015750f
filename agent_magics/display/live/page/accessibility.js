// Reads each finished card and each question to a screen reader, once. Text that is still streaming is not read.
const LONGEST_ANNOUNCEMENT = 2000, MS_TO_READ = 20000;
const announcer = made("div", "announcer", { role: "log", ariaLive: "polite" });
const announced = new Set();
const isNewToAnnouncer = firstSight();
document.body.append(announcer);

function announce(text) {
  const line = made("p", "announcement", { textContent: text.trim().slice(0, LONGEST_ANNOUNCEMENT) });
  announcer.append(line);
  setTimeout(() => line.remove(), MS_TO_READ);
}

// What scrolls must take the focus, or a keyboard couldn't scroll it.
function markScrollers() {
  for (const element of document.querySelectorAll(".mathjax_ignore [style*='overflow:auto']:not([tabindex])")) {
    if (element.scrollWidth > element.clientWidth + 1 || element.scrollHeight > element.clientHeight + 1) element.tabIndex = 0;
  }
}

let marking = null;
const markSoon = () => (marking ??= setTimeout(() => { marking = null; markScrollers(); }, 300));
listen("toggle", markSoon);
listen("resize", markSoon);

watchers.push(() => {
  for (const view of views.values()) {
    const isBacklog = isNewToAnnouncer(view);
    for (const card of view.cell.querySelectorAll("[data-agent-card]")) {
      if (announced.has(card.dataset.agentCard)) continue;
      announced.add(card.dataset.agentCard);
      if (!isBacklog && !card.closest(".agent-magics-backlog")) announce(card.innerText);
    }
  }
  for (const asked of all("asked")) if (asked.innerText && isNewToAnnouncer(asked)) announce(asked.innerText);
  if (views.size || all("inspector").length) markSoon();
});
