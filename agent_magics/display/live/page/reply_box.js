// A chat's reply box. It belongs to the page, so nothing that the kernel sends can disturb what is being typed.
// The kernel gives it a place. To answer, it fills in the question's own hidden widget and presses its button.
const boxes = new Map();
const PAUSE_MS = 1500;
const MS_TO_MOVE = 300; // outside JupyterLab, the place vanishes for a moment at each new card

// A question's widgets appear one by one.
function isDrawn(question) {
  const parts = question.matches(".agent-magics-without-text") ? ["exit"] : ["exit", "send", "reply textarea"];
  return parts.every((part) => question.querySelector(`.agent-magics-${part}`));
}

class ReplyBox {
  waiting = []; // texts that were sent before there was a question for them
  sending = null; // the text that the kernel has not yet taken, with its question
  question = null;
  isEarly = false; // whether the draft was begun before this question was on screen
  typedAt = 0;
  isAway = false; // whether it had the keyboard when the person went to another tab or a menu
  isLeaving = false; // whether the person has ended the chat

  constructor(key) {
    this.key = `agent-magics-box-${key}`;
    this.field = made("textarea", "field", { rows: 2, value: drafts[this.key] ?? "" });
    this.button = made("button", "submit", { textContent: "Send", onclick: () => this.submit() });
    this.button.classList.add("jupyter-button");
    this.discard = made("button", "quiet jupyter-button", { textContent: "Discard", onclick: () => this.dismiss() });
    this.note = made("span", "note");
    this.ending = made("div", "ending");
    this.ending.append(this.note, this.discard);
    this.list = made("div", "list");
    const line = made("div", "line");
    line.append(this.field, this.button);
    this.node = made("div", "box agent-magics");
    this.node.append(this.list, this.ending, line);
    this.field.addEventListener("beforeinput", () => {
      if (!this.field.value) this.isEarly &&= Date.now() < this.typedAt + PAUSE_MS;
      this.typedAt = Date.now();
      this.isLeaving = false;
    });
    this.field.addEventListener("input", () => this.keep());
  }

  get hasEnded() { return this.node.classList.contains("agent-magics-ended"); }
  get unsent() { return [this.sending?.text, ...this.waiting, this.field.value].filter(Boolean).join("\n"); }
  keep() { this.unsent ? (drafts[this.key] = this.unsent) : delete drafts[this.key]; }

  settleIn(place) {
    const isNewChat = place.dataset.chat !== this.chat;
    if (isNewChat) this.takeBackAll();
    this.isLeaving &&= !isNewChat;
    clearTimeout(this.timer);
    Object.assign(this, { place, chat: place.dataset.chat, cell: cellOf(place) });
    this.panel = place.closest(".agent-magics-panel");
    this.panel.classList.add("agent-magics-has-box");
    this.home = place.closest(".agent-magics-inspector");
    this.node.classList.remove("agent-magics-ended");
    place.append(this.node);
    this.draw();
    if (isNewChat && offerKeyboard(this)) follow(this.cell);
  }

  // Without a place, the box stays at the foot of the cell, with its text and the keyboard.
  stayBehind() {
    this.isHidden = this.panel.contains(this.place); // the kernel didn't take the place away
    this.place = null;
    if (!this.panel.querySelector(".agent-magics-place")) this.panel.classList.remove("agent-magics-has-box");
    this.cell.append(this.node);
    this.timer = setTimeout(() => this.end(), MS_TO_MOVE);
  }

  end() {
    this.takeBackAll();
    this.node.classList.add("agent-magics-ended");
    this.draw();
  }

  watch() {
    if (this.place && !this.cell.contains(this.place)) this.stayBehind();
    if (this.sending?.question.matches(".agent-magics-taken")) this.change(() => (this.sending = null));
    else if (this.sending && !this.cell.contains(this.sending.question)) this.takeBackSending();
    const question = (this.place && all("question", this.panel).findLast(isDrawn)) || null;
    if (question !== this.question) this.meet(question);
    if (this.waiting.length && this.canAnswer && question.matches(".agent-magics-takes-early")) {
      this.answer(this.waiting.shift(), all("send", question)[0]);
    }
    // In a sequence, the next chat follows in the same cell, so the keyboard stays until the cell has ended.
    if (this.isLeaving && holder === this && !this.unsent && !this.place && !all("live", this.cell).length) leave(this, "next");
    if (this.hasEnded && this.note.textContent !== this.whyEnded) this.draw();
    if (this.hasEnded && !this.unsent && holder !== this && !isPointerDown) this.remove();
  }

  meet(question) {
    if (this.question?.matches(".agent-magics-taken") && this.widget) forgetEdits(this.widget);
    this.question = question;
    this.isLeaving &&= !question;
    this.isEarly = Boolean(this.field.value) || Date.now() < this.typedAt + PAUSE_MS;
    if (this.widget?.value) this.putInFront(this.widget.value); // the kernel had kept it
    this.draw();
    if (question && offerKeyboard(this) && !isWatched(this.cell)) follow(this.cell);
  }

  get widget() { return this.question?.querySelector(".agent-magics-reply textarea"); }
  get isForApproval() { return this.question?.matches(".agent-magics-tool-approval"); }
  get canAnswer() {
    return this.widget && !this.question.dataset.answered && !this.isCutOff;
  }
  get isCutOff() { return this.panel.matches(".jupyter-widgets-disconnected"); }
  get whyEnded() {
    return this.isHidden && this.cell.querySelector(".jp-InputPrompt")?.textContent.includes("*")
      ? "This chat's outputs are hidden or cleared. To go on, show them, or run the cell again."
      : "This chat has ended, so text in this box is not sent. Esc leaves it.";
  }

  // Enter, or the box's own Send.
  submit() {
    const text = this.field.value;
    if (this.hasEnded || this.isCutOff || !text.trim()) return;
    const choices = this.question && !this.isEarly ? all("choice", this.question).filter((one) => one.matches(".mod-info")) : [];
    const chosen = choices.find((one) => one.textContent.trim() === text.trim());
    this.field.value = "";
    if (chosen) this.change(() => chosen.click());
    else if (this.canAnswer && !(this.isForApproval && this.isEarly)) this.answer(text, all("send", this.question)[0]);
    else this.change(() => this.waiting.push(text));
    follow(this.cell);
  }

  answer(text, button) {
    this.fillIn(text);
    button.click();
    this.isLeaving = text.trim() === "exit" && all("ends", this.question).length > 0;
  }

  // The person has pressed one of the question's buttons. Some of them take the text along.
  pressed(button) {
    const isForSomethingElse = (this.isForApproval && this.isEarly) || all("editor", this.panel).length;
    const takesText = this.canAnswer && this.field.value.trim()
      && button.matches(isForSomethingElse ? ".agent-magics-send" : ".agent-magics-sends");
    this.isLeaving = button.matches(".agent-magics-ends") && !takesText;
    if (!this.canAnswer) return;
    const takesAll = button.matches(".agent-magics-exit.agent-magics-ends"); // for a card that the notebook saves
    const text = takesAll ? this.unsent : takesText ? this.field.value : "";
    if (takesAll) this.waiting = [];
    if (text) this.field.value = "";
    this.fillIn(text);
  }

  fillIn(text) {
    this.widget.value = text;
    sync(this.widget);
    this.question.dataset.answered = "true";
    this.change(() => (this.sending = text ? { text, question: this.question } : null));
  }

  putInFront(text) {
    this.isEarly = false;
    this.change(() => (this.field.value = [text, this.field.value].filter(Boolean).join("\n")));
  }

  takeBackSending() {
    const { text } = this.sending;
    this.sending = null;
    this.putInFront(text);
  }

  takeBackAll() {
    if (this.sending?.question.matches(".agent-magics-taken")) this.sending = null;
    const text = this.unsent;
    this.change(() => Object.assign(this, { sending: null, waiting: [] }));
    if (text !== this.field.value) this.field.value = text; // only if needed, since that ends a composition
    this.keep();
  }

  change(how) {
    how();
    this.keep();
    this.draw();
  }

  dismiss() {
    this.field.value = "";
    this.keep();
    leave(this, "next");
  }

  remove() {
    this.node.remove();
    boxes.forEach((box, key) => box === this && boxes.delete(key));
  }

  draw() {
    const row = (label, text, ...rest) => {
      const element = made("div", "waiting");
      element.append(made("span", "note", { textContent: label }), made("span", "typed", { textContent: text }), ...rest);
      return element;
    };
    const takeBack = (place) => made("button", "quiet jupyter-button", {
      textContent: "Take back",
      onclick: () => { this.putInFront(...this.waiting.splice(place, 1)); this.field.focus(); },
    });
    this.list.replaceChildren(
      ...(this.sending ? [row("Sending:", this.sending.text)] : []),
      ...this.waiting.map((text, place) => row("Waits for your next turn:", text, takeBack(place))),
    );
    this.note.textContent = this.hasEnded ? this.whyEnded : "";
    this.button.disabled = this.hasEnded;
    this.field.placeholder = this.hasEnded ? "" : this.widget?.placeholder ?? "Your next reply";
    const asked = this.widget?.closest(".agent-magics-reply").querySelector("label").textContent;
    this.field.ariaLabel = this.hasEnded ? "Text that was not sent" : asked ?? "Your next reply";
  }
}

const boxAround = (element) => [...boxes.values()].find((box) => box.node.contains(element));
const boxOf = (question) => [...boxes.values()].find((box) => box.question === question);

watchers.push(() => {
  // A panel may be drawn twice. The lower one gets the box.
  for (const [key, place] of new Map(all("place").filter((place) => place.closest(".agent-magics-panel")).map((place) => [place.dataset.key, place]))) {
    if (!boxes.has(key)) boxes.set(key, new ReplyBox(key));
    if (boxes.get(key).place !== place) boxes.get(key).settleIn(place);
  }
  boxes.forEach((box) => box.watch());
});
