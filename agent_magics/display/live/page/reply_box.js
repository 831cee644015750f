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

  constructor(key) {
    this.key = `agent-magics-box-${key}`;
    this.field = made("textarea", "field", { rows: 2, value: drafts[this.key] ?? "" });
    this.button = made("button", "submit", { textContent: "Send", onclick: () => this.submit() });
    this.button.classList.add("jupyter-button");
    this.note = made("div", "note");
    this.list = made("div", "list");
    const line = made("div", "line");
    line.append(this.field, this.button);
    this.node = made("div", "box agent-magics");
    this.node.append(this.list, this.note, line);
    this.field.addEventListener("beforeinput", () => {
      if (!this.field.value) this.isEarly &&= Date.now() < this.typedAt + PAUSE_MS;
      this.typedAt = Date.now();
    });
    this.field.addEventListener("input", () => this.keep());
  }

  get hasEnded() { return this.node.classList.contains("agent-magics-ended"); }
  get unsent() { return [this.sending?.text, ...this.waiting, this.field.value].filter(Boolean).join("\n"); }
  keep() { this.unsent ? (drafts[this.key] = this.unsent) : delete drafts[this.key]; }

  settleIn(place) {
    const isNewChat = place.dataset.chat !== this.chat;
    if (isNewChat) this.takeBackAll();
    clearTimeout(this.ending);
    Object.assign(this, { place, chat: place.dataset.chat, cell: cellOf(place), ending: null });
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
    this.place = null;
    if (!this.panel.querySelector(".agent-magics-place")) this.panel.classList.remove("agent-magics-has-box");
    this.cell.append(this.node);
    this.ending = setTimeout(() => this.end(), MS_TO_MOVE);
  }

  end() {
    this.takeBackAll();
    this.node.classList.add("agent-magics-ended");
    this.draw();
  }

  watch() {
    if (this.place && !this.cell.contains(this.place)) this.stayBehind();
    if (this.sending?.question.matches(".agent-magics-taken")) this.change(() => (this.sending = null));
    else if (this.sending && !this.cell.contains(this.sending.question)) this.takeBack(this.sending.text, "sending");
    const question = (this.place && all("question", this.panel).findLast(isDrawn)) || null;
    if (question !== this.question) this.meet(question);
    if (this.waiting.length && this.canAnswer && question.matches(".agent-magics-takes-early")) {
      this.answer(this.waiting.shift(), all("send", question)[0]);
    }
    if (this.hasEnded && !this.unsent && holder !== this && !isPointerDown) this.remove();
  }

  meet(question) {
    this.question = question;
    this.isEarly = Boolean(this.field.value) || Date.now() < this.typedAt + PAUSE_MS;
    if (this.widget?.value) this.takeBack(this.widget.value); // the kernel had kept it
    this.draw();
    if (question && offerKeyboard(this) && !isWatched(this.cell)) follow(this.cell);
  }

  get widget() { return this.question?.querySelector(".agent-magics-reply textarea"); }
  get isForApproval() { return this.question?.matches(".agent-magics-approval"); }
  get canAnswer() {
    return this.widget && !this.question.dataset.answered && !this.panel.matches(".jupyter-widgets-disconnected");
  }

  // Enter, or the box's own Send.
  submit() {
    const text = this.field.value;
    if (this.hasEnded && this.field !== document.activeElement) return this.dismiss();
    if (this.hasEnded || !text.trim()) return;
    this.field.value = "";
    if (this.canAnswer && !(this.isForApproval && this.isEarly)) this.answer(text, all("send", this.question)[0]);
    else this.change(() => this.waiting.push(text));
    follow(this.cell);
  }

  answer(text, button) {
    this.fillIn(text);
    button.click();
    if (text.trim() === "exit" && all("ends", this.question).length && !this.field.value) leave(this, "next");
  }

  // The person has pressed one of the question's buttons. Some of them take the text along.
  pressed(button) {
    if (!this.canAnswer) return;
    const isReason = !(this.isForApproval && this.isEarly) || button.matches(".agent-magics-send");
    const takesText = button.matches(".agent-magics-sends") && isReason && this.field.value.trim();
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

  takeBack(text, from) {
    this.change(() => {
      if (from === "sending") this.sending = null;
      else if (from !== undefined) this.waiting.splice(from, 1);
      this.field.value = [text, this.field.value].filter(Boolean).join("\n");
      this.isEarly = false;
    });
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
    const takeBack = (text, place) => made("button", "quiet jupyter-button", {
      textContent: "Take back",
      onclick: () => { this.takeBack(text, place); this.field.focus(); },
    });
    this.list.replaceChildren(
      ...(this.sending ? [row("Sending:", this.sending.text)] : []),
      ...this.waiting.map((text, place) => row("Waits for your next turn:", text, takeBack(text, place))),
    );
    this.note.textContent = this.hasEnded ? "This chat has ended, so text in this box is not sent. Esc leaves it." : "";
    this.button.textContent = this.hasEnded ? "Discard" : "Send";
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
