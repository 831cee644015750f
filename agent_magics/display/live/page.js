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
  // Between an answer and the next question there is no box, so keys are gathered here, and shown below the chat.
  const ahead = Object.assign(document.createElement("div"), { role: "status" });
  ahead.style = "margin:4px 0 4px 76px;color:#c08400;white-space:pre-wrap";
  let typedAhead = "", waitingCell = null;
  let goneSince = 0, nextLook = 0;

  function isTypingElsewhere(question) {
    const active = document.activeElement;
    if (!active || question.contains(active) || !(active.isContentEditable || active.matches("input, textarea, iframe"))) return false;
    // Running a notebook's last cell leaves the cursor in a new, empty one.
    const isEmptyCell = active.isContentEditable && !active.textContent.trim() && active.closest(".jp-Notebook");
    return !(isEmptyCell && isEmptyCell.contains(question));
  }

  function setTypedAhead(text) {
    typedAhead = text;
    ahead.textContent = `You typed this, and it is kept for the next reply box: ${text}`;
    if (text) waitingCell.append(ahead); else ahead.remove();
  }

  function welcome(box) {
    const kept = drafts[draftKey(box)], isReply = box.closest(".agent-magics-reply");
    const text = (kept ?? box.value) + (isReply ? typedAhead : "");
    if (isReply) { setTypedAhead(""); waitingCell = null; }
    // Not sent yet: while one change is on its way, a widget holds back the next, and a click would overtake that.
    if (text !== box.value) drafts[draftKey(box)] = box.value = text;
    const question = box.closest(".agent-magics-question");
    if (isReply && !isTypingElsewhere(question)) box.focus({ preventScroll: true });
    // An editor opens at the press of a button.
    if (!isReply && document.activeElement.matches(".agent-magics button")) box.focus();
  }

  function reopenEditor(button) {
    const reply = button.closest(".agent-magics-question").querySelector(".agent-magics-reply textarea");
    if (reply && isNew(button) && Object.keys(drafts).some((key) => key.startsWith(`${draftKey(reply)}-`))) button.click();
  }

  function reveal(question) {
    for (const delay of [0, 150, 600]) { // what stands above it may still be growing
      setTimeout(() => question.contains(document.activeElement) && question.scrollIntoView({ block: "nearest" }), delay);
    }
  }

  // Jupyter's server drops the connection over a message of 10 MiB. The widget keeps its <input> out of the page.
  function limitUpload(button) {
    const inputs = HTMLInputElement.prototype;
    inputs.click = function () {
      this.addEventListener("change", (event) => {
        const isTooLarge = [...this.files].reduce((sum, file) => sum + file.size, 0) > 10e6;
        button.parentElement.classList.toggle("agent-magics-too-large", isTooLarge);
        if (isTooLarge) event.stopImmediatePropagation();
      }, { capture: true, once: true });
      HTMLElement.prototype.click.call(this);
    };
    setTimeout(() => delete inputs.click);
  }

  function noticeTheEnd() { // the controls also vanish for a moment at each new card
    if (goneSince && Date.now() > goneSince + 1000) waitingCell = null;
    goneSince = all("live").length ? 0 : goneSince || Date.now();
  }

  function look() {
    noticeTheEnd();
    for (const root of document.getElementsByClassName("agent-magics")) root.dataset.lmSuppressShortcuts = "true";
    for (const text of all("text")) {
      const box = text.querySelector("textarea");
      if (box && isNew(box)) welcome(box);
    }
    all("edit").forEach(reopenEditor);
    for (const question of all("question")) {
      if (question.querySelector("button") && isNew(question) && !isTypingElsewhere(question)) {
        question.tabIndex = -1;
        if (!question.contains(document.activeElement)) question.focus({ preventScroll: true });
        reveal(question);
      }
    }
    for (const missed of all("missed")) {
      const isKnown = (card) => missed.querySelector(`[data-agent-card="${card.dataset.agentCard}"]`);
      const cell = missed.querySelector("[data-agent-card]") && missed.closest(".jp-Cell");
      for (const card of cell?.querySelectorAll("[data-agent-card]") ?? []) card.hidden = !isKnown(card); // taken back
      let isTwin = false; // a chart goes with the card before it
      for (const piece of missed.querySelectorAll(".jp-OutputArea-child, .agent-magics-html")) {
        const mark = piece.querySelector("[data-agent-card]")?.dataset.agentCard;
        if (mark) isTwin = document.querySelectorAll(`[data-agent-card="${mark}"]`).length > 1;
        piece.classList.toggle("agent-magics-twin", isTwin);
      }
    }
  }

  document.addEventListener("keydown", (event) => {
    const box = event.target;
    noticeTheEnd();
    if (box.matches?.(".agent-magics-reply textarea")) {
      // 229 is an input method's key in Safari, which has ended the composition by then.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
      event.preventDefault();
      if (!box.value.trim()) return;
      box.closest(".agent-magics-question").querySelector(".agent-magics-send").click();
      box.blur();
    } else if (waitingCell && box === document.body && !(event.ctrlKey || event.metaKey)) {
      if (event.key.length === 1) { setTypedAhead(typedAhead + event.key); event.preventDefault(); }
      if (event.key === "Backspace") setTypedAhead(typedAhead.slice(0, -1));
    }
  }, true);
  document.addEventListener("click", (event) => {
    const button = event.target.closest(".agent-magics-question button, .agent-magics-once");
    // The second half of a double click may land on the next question's button.
    if (button && event.detail > 1) return event.stopImmediatePropagation();
    button?.closest(".agent-magics-question")?.querySelectorAll("textarea").forEach(sync);
    if (button?.matches(".agent-magics-attach")) limitUpload(button);
    if (button?.matches(".agent-magics-choice")) waitingCell = button.closest(".jp-Cell") ?? document.body;
  }, true);
  document.addEventListener("input", ({ target }) => {
    if (target.matches(".agent-magics-text textarea") && draftKey(target)) drafts[draftKey(target)] = target.value;
  }, true);
  new MutationObserver(() => {
    look();
    clearTimeout(nextLook);
    nextLook = setTimeout(look); // a widget gets its classes just after it appears
  }).observe(document.body, { childList: true, subtree: true });
  look();
})();
