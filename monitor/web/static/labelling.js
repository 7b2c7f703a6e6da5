// Conveniences only: labelling works without them.
"use strict";

const LABEL_KEYS = { 1: "1", y: "1", 0: "0", n: "0", "-": "" };
const PROGRESS_MILLISECONDS = 2500;

function labelByKeyboard() {
  const form = document.getElementById("labels");
  const questions = [...(form?.querySelectorAll("fieldset") ?? [])];
  const answered = new Set(); // Not those of a draft, or its first key would save the rest unseen.
  let current = 0;
  let sent = false;

  function moveTo(index) {
    current = Math.max(0, Math.min(index, questions.length - 1));
    questions.forEach((question, at) => question.classList.toggle("current", at === current));
  }

  function answer(value) {
    questions[current].querySelector(`input[value="${value}"]`).checked = true;
    answered.add(questions[current]);
    const unanswered = questions.findIndex((question) => !answered.has(question));
    if (unanswered < 0) form.requestSubmit();
    else moveTo(unanswered);
    questions[current].scrollIntoView({ block: "nearest" });
  }

  function stepBack() {
    if (!answered.has(questions[current])) moveTo(current - 1);
    answered.delete(questions[current]);
    questions[current].querySelectorAll("input").forEach((input) => (input.checked = false));
  }

  moveTo(0);
  // Enter in the comment goes back to the questions, unless all are answered.
  form?.elements.comment.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing || questions.every((each) => each.querySelector(":checked"))) return;
    event.preventDefault();
    event.target.blur();
  });
  questions.forEach((question, at) => question.addEventListener("change", () => {
    answered.add(question);
    moveTo(at + 1);
  }));
  // A key pressed while the next event loads must not change the labels of this one.
  document.addEventListener("submit", () => (sent = true));
  addEventListener("pageshow", () => (sent = false));
  document.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const isOwn = event.target.matches("[name=comment]") || (key === "enter" && event.target.matches("a, button, summary"));
    if (sent || isOwn || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
    if (button) button.click();
    else if (form && Object.hasOwn(LABEL_KEYS, key)) answer(LABEL_KEYS[key]);
    else if (form && key === "backspace") stepBack();
    else if (form && key === "c") form.elements.comment.focus();
    else return;
    event.preventDefault();
  });
}

// The analysis reads new labels within seconds, and the progress is fetched until it has.
async function followProgress() {
  const shown = document.querySelector("#progress[data-pending]");
  if (!shown) return;
  await new Promise((resolve) => setTimeout(resolve, PROGRESS_MILLISECONDS));
  const response = document.hidden ? null : await fetch(shown.dataset.pending).catch(() => null);
  if (response?.status === 401) return location.reload();
  const text = response?.ok && (await response.text().catch(() => null));
  if (text) shown.replaceWith(new DOMParser().parseFromString(text, "text/html").getElementById("progress"));
  followProgress();
}

followProgress();
if (document.getElementById("undo")) labelByKeyboard();
