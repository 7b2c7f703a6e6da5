// Choosing a sentence of an answer brings its closest passage into view. The server has found the matches.
"use strict";

const SENTENCE_KEYS = { j: 1, arrowright: 1, k: -1, arrowleft: -1 };

function chooseSentence(view, number) {
  const pieces = [...view.querySelectorAll(`[data-sentence="${number}"]`)];
  const matches = [...view.querySelectorAll(`[data-part="${pieces[0].dataset.match}"]`)];
  view.querySelectorAll(".chosen, .match").forEach((each) => each.classList.remove("chosen", "match"));
  pieces.forEach((each) => each.classList.add("chosen"));
  matches.forEach((each) => each.classList.add("match"));
  pieces[0].scrollIntoView({ block: "nearest" });

  const whole = new Range();
  whole.setStartBefore(pieces[0]);
  whole.setEndAfter(pieces.at(-1));
  Object.assign(view.querySelector(".chosen-text"), { textContent: String(whole), hidden: !matches.length });
  const hint = view.querySelector(".hint");
  if (hint) {
    const source = matches[0]?.closest(".passage")?.querySelector("header").textContent.trim() ?? "the instructions";
    hint.textContent = matches.length ? `Its words are closest to ${source}.` : "No context shares a word with it.";
    hint.classList.toggle("unmatched", !matches.length);
  }
  if (matches.length) showMatch(view, matches[0]);
}

function showMatch(view, match) {
  const flip = view.querySelector(".flip input");
  match.closest("details")?.setAttribute("open", "");
  if (flip.offsetParent && !flip.checked) flip.click();
  // Only the passages scroll, so that the answer stays where it is.
  const passages = view.querySelector(".passages");
  passages.scrollTop += match.getBoundingClientRect().top - passages.getBoundingClientRect().top - passages.clientHeight / 3;
  match.scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", (event) => {
  const sentence = event.target.closest("[data-sentence]");
  if (sentence && !event.target.closest("a") && getSelection().isCollapsed) {
    chooseSentence(sentence.closest(".view"), sentence.dataset.sentence);
  }
});

document.addEventListener("keydown", (event) => {
  const step = SENTENCE_KEYS[event.key?.toLowerCase()];
  const isOwn = event.target.matches(event.key?.length > 1 ? "input, select" : "select, input:not([type=radio], [type=checkbox])");
  if (!step || isOwn || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
  const onScreen = (each) => each.getBoundingClientRect().bottom > 100 && each.getBoundingClientRect().top < innerHeight;
  const view = [event.target.closest(".view"), ...document.querySelectorAll(".view")].find((each) => each && onScreen(each));
  const numbers = [...new Set([...(view?.querySelectorAll("[data-sentence]") ?? [])].map((each) => each.dataset.sentence))];
  if (!numbers.length) return;
  const current = numbers.indexOf(view.querySelector(".chosen")?.dataset.sentence);
  chooseSentence(view, numbers.at(current < 0 ? Math.min(0, step) : (current + step) % numbers.length));
  event.preventDefault();
});

document.addEventListener("change", (event) => {
  if (!event.target.matches(".flip input")) return;
  const view = event.target.closest(".view");
  fitTables();
  const chosen = !event.target.checked && view.querySelector(".chosen");
  (chosen || view).scrollIntoView({ block: chosen ? "center" : "nearest" });
});
