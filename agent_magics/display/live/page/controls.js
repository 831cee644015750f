// The stock widgets of questions and of the inspector: their buttons, editors and uploads.
const isNewControl = firstSight();
const draftKey = (field) => [...field.closest(".agent-magics-text").classList].find((name) => name.includes("-draft-"));

function welcomeEditor(editor) {
  // The kernel gets it with the next button. Sent now, it could hold back a later edit, which the click would overtake.
  editor.value = drafts[draftKey(editor)] ?? editor.value;
  if (pressedLast?.matches(".agent-magics-edit")) editor.focus();
}

const editsOf = (reply) => Object.keys(drafts).filter((key) => key.startsWith(`${draftKey(reply)}-`));
const forgetEdits = (reply) => editsOf(reply).forEach((key) => delete drafts[key]);

function reopenEditor(button) {
  const reply = button.closest(".agent-magics-question")?.querySelector(".agent-magics-reply textarea");
  if (reply && isNewControl(button) && editsOf(reply).length) button.click();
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

let pressedLast = null;
listen("click", (event) => {
  const button = event.target.closest?.(".agent-magics button");
  if (!button) return;
  // The second half of a double click may land on the next question's button.
  if (event.detail > 1 && button.matches(".agent-magics-question *, .agent-magics-once")) return event.stopImmediatePropagation();
  const question = button.closest(".agent-magics-question"), box = question && boxOf(question);
  pressedLast = event.isTrusted ? button : null;
  button.closest(".agent-magics-panel, .agent-magics-form")?.querySelectorAll(".agent-magics-editor :is(textarea, input)").forEach(sync);
  if (button.matches(".agent-magics-attach")) limitUpload(button);
  if (box && button.matches(".agent-magics-answers")) {
    box.pressed(button);
    question.dataset.answered = "true";
    if (event.isTrusted) follow(box.cell);
  }
  if (button.matches(".agent-magics-stop") && !holder) leave({ cell: cellOf(button) }, "next");
  else if (holder && button.matches(".agent-magics-answers, .agent-magics-stop")) giveKeyboard(holder);
});

// A form's text goes to the kernel only with its button, so that a busy kernel gets the last text, and gets it first.
listen("change", (event) => event.isTrusted && event.target.matches(".agent-magics-form *") && event.stopImmediatePropagation());

listen("keydown", ({ key, target, isComposing }) => {
  if (key === "Enter" && !isComposing && target.matches?.(".agent-magics-form input")) {
    target.closest(".agent-magics-form").querySelector("button").click();
  }
});

listen("input", ({ target }) => {
  if (target.matches?.(".agent-magics-code textarea")) drafts[draftKey(target)] = target.value;
});

watchers.push(() => {
  all("code").map((editor) => editor.querySelector("textarea")).filter((one) => one && isNewControl(one)).forEach(welcomeEditor);
  all("edit").forEach(reopenEditor);
  for (const problem of all("problem").filter(isNewControl)) delete problem.closest(".agent-magics-question").dataset.answered;
  for (const question of all("question")) { // one that has no box takes the focus itself, so that Tab finds its buttons
    if (isDrawn(question) && isNewControl(question) && !boxOf(question) && !isTypingOutside(question)) {
      question.tabIndex = -1;
      question.focus({ preventScroll: true });
      follow(cellOf(question));
    }
  }
});
