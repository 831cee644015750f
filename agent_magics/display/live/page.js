// Gives stock widgets a chat's manners: focus, Enter to send, and drafts that outlive a reload.
(() => {
  if (window.agentMagicsPage) return;
  window.agentMagicsPage = true;
  const all = (name) => [...document.getElementsByClassName(`agent-magics-${name}`)];
  const seen = new WeakSet();
  const isNew = (element) => !seen.has(element) && seen.add(element);
  const sync = (box) => box.dispatchEvent(new Event("change", { bubbles: true })); // a widget sends its text on this
  const draftKey = (box) => [...box.closest(".agent-magics-text").classList].find((name) => name.includes("-draft-"));
  const drafts = (() => { try { return sessionStorage; } catch { return {}; } })();
  let typedAhead = null; // not null between sending by Enter and the next question

  function isTypingElsewhere(question) {
    const active = document.activeElement;
    if (!active || !(active.isContentEditable || active.matches("input, textarea, iframe"))) return false;
    // Running a notebook's last cell leaves the cursor in a new, empty one.
    const isEmptyCell = active.isContentEditable && !active.textContent.trim() && active.closest(".jp-Notebook");
    return !(isEmptyCell && isEmptyCell.contains(question));
  }

  function welcome(box) {
    const kept = drafts[draftKey(box)], isReply = box.closest(".agent-magics-reply");
    const text = (kept ?? box.value) + ((isReply && typedAhead) || "");
    if (isReply) typedAhead = null;
    if (text !== box.value) { box.value = text; sync(box); }
    const question = box.closest(".agent-magics-question");
    if (isReply && !isTypingElsewhere(question)) box.focus({ preventScroll: true });
    // An editor opens at the press of a button. Its box is moved once more as it is laid out.
    if (!isReply && document.activeElement.matches(".agent-magics button")) setTimeout(() => box.focus(), 50);
  }

  function reveal(question) {
    for (const delay of [0, 150, 600]) { // what stands above it may still be growing
      setTimeout(() => question.contains(document.activeElement) && question.scrollIntoView({ block: "nearest" }), delay);
    }
  }

  function look() {
    if (!all("live").length) typedAhead = null;
    for (const root of document.getElementsByClassName("agent-magics")) root.dataset.lmSuppressShortcuts = "true";
    for (const text of all("text")) {
      const box = text.querySelector("textarea");
      if (box && isNew(box)) welcome(box);
    }
    for (const question of all("question")) {
      if (question.querySelector("button") && isNew(question) && !isTypingElsewhere(question)) {
        question.tabIndex = -1;
        if (!question.contains(document.activeElement)) question.focus({ preventScroll: true });
        reveal(question);
      }
    }
    for (const card of all("missed").flatMap((missed) => [...missed.querySelectorAll("[data-agent-card]")])) {
      const twins = document.querySelectorAll(`[data-agent-card="${card.dataset.agentCard}"]`);
      card.closest(".agent-magics-missed > *").classList.toggle("agent-magics-twin", twins.length > 1);
    }
  }

  document.addEventListener("keydown", (event) => {
    const box = event.target;
    if (box.matches?.(".agent-magics-reply textarea")) {
      // 229 is an input method's key in Safari, which has ended the composition by then.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
      event.preventDefault();
      if (!box.value.trim()) return;
      sync(box);
      box.closest(".agent-magics-question").querySelector(".agent-magics-send").click();
      typedAhead = "";
      box.blur();
    } else if (typedAhead !== null && box === document.body && !(event.ctrlKey || event.metaKey)) {
      if (event.key.length === 1) { typedAhead += event.key; event.preventDefault(); }
      if (event.key === "Backspace") typedAhead = typedAhead.slice(0, -1);
    }
  }, true);
  document.addEventListener("input", ({ target }) => {
    if (target.matches(".agent-magics-text textarea") && draftKey(target)) drafts[draftKey(target)] = target.value;
  }, true);
  new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
  look();
})();
