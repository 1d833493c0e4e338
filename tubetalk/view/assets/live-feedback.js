"use strict";

// The parts of the page that are text: the words to say, the advice, the takes and the summary.

const UNKNOWN_WORDS_PROMPT = "The words of this recording are unknown, so there can be no advice. Type them above, and press Set words.";
const NO_AUDIO_NOTE = "Its audio was not kept over the reload.";
const EMPTY_SUMMARY_NOTE = "No take has been scored yet.";

const getElement = id => document.getElementById(id);

/** Return an element with `properties`. A string among `children` stays text. */
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Assigning equal text would make a screen reader repeat it. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Show each word over its `phones`, as buttons that call `onSelect(phone)`. `text` titles phones that have no word. */
function showWords(phones, text, isScored, onSelect) {
  const groups = [];
  phones.forEach((phone, index) => {
    if (phone.word_index !== phones[index - 1]?.word_index) groups.push([]);
    groups.at(-1).push(phone);
  });
  const createButton = phone => createElement("button", {
    className: phone.is_flagged ? "flagged" : "",
    title: isScored ? `Score ${phone.score.toFixed(1)}${phone.is_flagged ? `: ${phone.diagnosis}` : ""}` : "Show this sound",
    onclick: () => onSelect(phone),
  }, phone.ipa);
  const words = groups.map(group => {
    const title = group[0].word || (groups.length === 1 ? text : "");
    return createElement("div", { className: "word" }, createElement("b", {}, title), ...group.map(createButton));
  });
  const prompt = getElement("prompt");
  prompt.classList.remove("compact");
  prompt.replaceChildren(...words);
  prompt.classList.toggle("compact", prompt.scrollHeight > prompt.clientHeight);
}

function formatTakeName(take) {
  return `Take ${take.number}${take.lessonName === null ? "" : ` of “${take.lessonName}”`}`;
}

function formatTakeResult(take) {
  if (take.isPending) return "analyzing…";
  if (take.error) return "no feedback";
  if (!take.feedback) return "ready";
  if (take.judgedPhones.length === 0) return "no score";
  const score = Math.max(...take.judgedPhones.map(phone => phone.score));
  return `score ${score.toFixed(1)}, ${take.flaggedPhones.length || "nothing"} to fix`;
}

function formatAdvice({ ipa, word, learner_start: seconds, diagnosis, advice }) {
  return `/${ipa}/ ${word ? `in “${word}”` : `at ${seconds.toFixed(2)} s`}: ${diagnosis}. ${advice[0].toUpperCase()}${advice.slice(1)}.`;
}

/** Show the advice on `take`, or the instructions if it is null. */
function showAdvice(take) {
  getElement("instructions").hidden = Boolean(take);
  getElement("take-feedback").hidden = !take;
  if (!take) return;
  setText(getElement("take-title"), `${formatTakeName(take)}: ${formatTakeResult(take)}`);
  setText(getElement("take-message"), [take.error || take.feedback?.message, !take.samples && NO_AUDIO_NOTE].filter(Boolean).join(" "));
  getElement("advice").replaceChildren(...take.flaggedPhones.map(phone => createElement("li", {}, formatAdvice(phone))));
}

/** List `takes` as buttons that call `onSelect(take)`. Buttons are reused, so that an update keeps the focus and a click in progress. */
function showTakes(takes, selectedTake, onSelect) {
  const list = getElement("takes");
  while (list.children.length > takes.length) list.lastChild.remove();
  takes.forEach((take, index) => {
    const button = list.children[index] ?? list.appendChild(createElement("button"));
    setText(button, `Take ${take.number}: ${formatTakeResult(take)}${take.lessonName === null ? "" : ` (${take.lessonName})`}`);
    button.className = take.needsRetry || !take.isSeen ? "attention" : "";
    button.ariaCurrent = take === selectedTake;
    button.onclick = () => onSelect(take);
  });
}

/** Tabulate the phones of `rows`, from /summary, that were ever flagged, and name the others. */
function showSummary(rows) {
  const flaggedRows = rows.filter(row => row.flagged_count > 0), otherRows = rows.filter(row => row.flagged_count === 0);
  const createRow = row => {
    const cells = [`/${row.ipa}/`, `${row.flagged_count} of ${row.count}`, row.mean_score.toFixed(1), row.heard && `/${row.heard}/`, row.words.join(", "), row.advice];
    return createElement("tr", {}, ...cells.map(text => createElement("td", {}, text)));
  };
  getElement("summary").hidden = flaggedRows.length === 0;
  getElement("summary").tBodies[0].replaceChildren(...flaggedRows.map(createRow));
  const otherNote = otherRows.length > 0 ? `Never flagged: ${otherRows.map(row => `/${row.ipa}/`).join(" ")}` : "";
  setText(getElement("summary-note"), rows.length > 0 ? otherNote : EMPTY_SUMMARY_NOTE);
}

function showStatus(text) {
  setText(getElement("status"), text);
}

function showProblem(text) {
  getElement("problem").hidden = !text;
  setText(getElement("problem-text"), text);
}
