// Draws the cards that report.py wrote into the page. Texts only ever become text nodes.
"use strict";

const PAGE = 25; // Cards are drawn this many at a time, as the reader scrolls.
const CONTEXT = 140; // A folded stretch of text keeps about this many characters at each end.
const HUES = [215, 145, 285, 25, 180, 330, 60, 250, 100, 0];

const GRAVE = ["not in the text", "filled in at the cap", "not read"];
const MEANINGS = {
  unsure: "The model gave this value less probability than the threshold.",
  overruled: "The model wanted to write something that the format does not allow.",
  "not in the text": "The text does not hold this value. It may be worked out, or invented.",
  "filled in at the cap": "The tokens ran out, so the value was ended for the model.",
  "parts disagree": "The text was read in parts, and they gave different values.",
  "not read": "These pages are pictures, which the model was not shown.",
};

const byId = (id) => document.getElementById(id);
const cards = JSON.parse(byId("records").textContent);
const isEvaluation = cards.some((card) => card.correct !== null);
const doubtsOf = (card) => [...card.doubts, ...card.rows.flatMap((row) => row.doubts)];
const number = (count) => count.toLocaleString("en");
const percent = (share) => `${Math.floor(share * 100)}%`;

const VIEWS = {
  All: () => true,
  Wrong: (card) => card.correct === false,
  "To check": (card) => card.check,
  "No doubts": (card) => !card.check,
  "Wrong, no doubts": (card) => card.correct === false && !card.check,
  Errors: (card) => card.error,
  Fixed: (card) => card.against && card.correct && !card.against.correct,
  Broken: (card) => card.against && !card.correct && card.against.correct,
};

let view = "All";
let matching = [];
let drawn = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const tag = (kind, text) => element("span", `tag ${kind}`, text);

function doubtTag({ field, reason, detail }, withField) {
  const name = withField && field ? `${field}: ` : "";
  // A row shows its confidence already.
  const more = detail && (withField || reason !== "unsure") ? `: ${detail}` : "";
  return Object.assign(tag("check", name + reason + more), { title: MEANINGS[reason] });
}

function confidenceCell(share) {
  if (share === null) return element("td");
  const bar = element("span", "bar");
  bar.style.setProperty("--share", percent(share));
  const cell = element("td", "confidence", percent(share), bar);
  cell.title = "How sure the model was";
  return cell;
}

// Hides the middle of a long stretch that has no marks, behind a button that shows it.
function folded(text, isLast) {
  const lineEnd = text.indexOf("\n", CONTEXT);
  const lineStart = text.lastIndexOf("\n", text.length - CONTEXT);
  const start = lineEnd >= 0 && lineEnd < 3 * CONTEXT ? lineEnd : text.indexOf(" ", CONTEXT);
  const isNear = lineStart > text.length - 3 * CONTEXT;
  const before = isNear ? lineStart : text.lastIndexOf(" ", text.length - CONTEXT);
  const end = isLast ? text.length : before + 1;
  if (start < 0 || end - start < 4 * CONTEXT) return [text];
  const button = element("button", "fold", `Show ${number(end - start)} more characters`);
  button.onclick = () => button.replaceWith(text.slice(start, end));
  return [text.slice(0, start), button, text.slice(end)];
}

function drawSource(card, rows) {
  const source = element("div", "source");
  for (const src of card.pictures) source.append(Object.assign(new Image(), { src, alt: card.name }));
  const text = source.appendChild(element("div", "text"));
  const marksOf = rows.map(() => []);
  card.pieces.forEach(([piece, covering], at) => {
    if (!covering.length) {
      const isLast = at > 0 && at === card.pieces.length - 1;
      text.append(...(card.pieces.length > 1 ? folded(piece, isLast) : [piece]));
      return;
    }
    const mark = text.appendChild(element("mark", "", piece));
    mark.style.setProperty("--hue", rows[covering[0]].style.getPropertyValue("--hue"));
    mark.title = covering.map((index) => card.rows[index].field).join(", ");
    mark.onclick = () => rows[covering[0]].scrollIntoView({ block: "nearest" });
    lightOnHover(mark, [mark, ...covering.map((index) => rows[index])]);
    for (const index of covering) marksOf[index].push(mark);
  });
  rows.forEach((row, index) => {
    const marks = marksOf[index];
    if (!marks.length) return;
    row.classList.add("located");
    row.tabIndex = 0;
    row.onfocus = row.onclick = () => (source.scrollTop = marks[0].offsetTop - source.clientHeight / 2);
    lightOnHover(row, [row, ...marks]);
  });
  return source;
}

function lightOnHover(trigger, nodes) {
  for (const [type, lit] of Object.entries({ mouseenter: true, focus: true, mouseleave: false, blur: false })) {
    trigger.addEventListener(type, () => nodes.forEach((node) => node.classList.toggle("lit", lit)));
  }
}

function drawRow(row) {
  const value = element("span", row.value ? "value" : "value empty", row.value || "empty");
  const notes = row.doubts.map((doubt) => doubtTag(doubt, false));
  if ("expected" in row) notes.unshift(tag("bad", `should be ${row.expected ?? "empty"}`));
  const cells = [element("th", "", row.field), element("td", "", value, notes)];
  const node = element("tr", "", cells, confidenceCell(row.confidence));
  node.style.setProperty("--hue", HUES[row.colour % HUES.length]);
  return node;
}

function drawRecord(card, rows) {
  const labels = card.labels.map(([name, share]) => `${name} ${percent(share)}`).join(" · ");
  const changed = card.against && card.against.correct !== card.correct;
  return element(
    "div",
    "record",
    card.error && element("p", "error", card.error),
    element("table", "", rows),
    card.doubts.map((doubt) => element("p", "", doubtTag(doubt, true))),
    labels && element("p", "note", `Likeliest: ${labels}`),
    changed && element("p", "note", `The other run gave ${JSON.stringify(card.against.answer)}`),
    card.warnings.map((warning) => element("p", "note", `Warning: ${warning}`)),
    card.reasoning && element("details", "", element("summary", "", "Thought"), element("p", "", card.reasoning)),
  );
}

function drawCard(card) {
  const rows = card.rows.map(drawRow);
  const count = doubtsOf(card).length;
  const doubts = count ? tag("check", `${count} doubt${count > 1 ? "s" : ""}`) : tag("good", "No doubts");
  const verdict = isEvaluation && (card.correct ? tag("good", "Right") : tag("bad", "Wrong"));
  const head = element("header", "", element("h2", "", card.name), verdict, card.error ? tag("bad", "Error") : doubts);
  return element("article", "", head, element("div", "sides", drawSource(card, rows), drawRecord(card, rows)));
}

function drawMore() {
  byId("cards").append(...matching.slice(drawn, (drawn += PAGE)).map(drawCard));
  byId("more").hidden = drawn >= matching.length;
}

function searchable(card) {
  const text = card.pieces.map(([piece]) => piece).join("");
  return [card.name, text, card.error, ...card.rows.map((row) => row.value)].join("\n").toLowerCase();
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const reason = byId("reason").value;
  matching = cards.filter(
    (card) =>
      VIEWS[view](card) &&
      (!reason || doubtsOf(card).some((doubt) => doubt.reason === reason)) &&
      words.every((word) => (card.searchable ??= searchable(card)).includes(word)),
  );
  for (const button of byId("views").children) button.setAttribute("aria-pressed", button.value === view);
  byId("count").value = `${number(matching.length)} of ${number(cards.length)}`;
  byId("cards").replaceChildren(matching.length ? "" : element("p", "note", "No record matches."));
  drawn = 0;
  drawMore();
}

function drawControls() {
  for (const [name, test] of Object.entries(VIEWS)) {
    const count = cards.filter(test).length;
    if (!count) continue;
    const button = element("button", "", name, element("small", "", number(count)));
    button.value = name;
    button.onclick = () => {
      view = name;
      filter();
    };
    byId("views").append(button);
  }
  const counts = new Map();
  for (const card of cards) {
    for (const reason of new Set(doubtsOf(card).map((doubt) => doubt.reason))) {
      counts.set(reason, (counts.get(reason) ?? 0) + 1);
    }
  }
  for (const [reason, count] of counts) byId("reason").add(new Option(`${reason} (${number(count)})`, reason));
  byId("reason").hidden = !counts.size;
  byId("reason").onchange = byId("search").oninput = filter;
  byId("more").onclick = drawMore;
  const toCheck = cards.filter(VIEWS["To check"]).length;
  const records = `${number(cards.length)} record${cards.length === 1 ? "" : "s"}`;
  const first = isEvaluation ? "The wrong ones come first." : toCheck ? "Those come first." : "";
  byId("summary").textContent = `${records}, ${toCheck ? number(toCheck) : "none"} to check. ${first}`;
}

// Wrong records come first, then errors, then values that may be made up, then the least sure.
// Records without a doubt keep their order.
function rank(card) {
  const isGrave = doubtsOf(card).some((doubt) => GRAVE.includes(doubt.reason));
  const urgency = card.error ? 0 : isGrave ? 0.5 : card.check ? 1 + card.confidence : 3;
  return (card.correct === false ? 0 : 4) + urgency;
}

const ranks = new Map(cards.map((card) => [card, rank(card)]));
cards.sort((one, other) => ranks.get(one) - ranks.get(other));
drawControls();
filter();
new IntersectionObserver((entries) => entries.at(-1).isIntersecting && drawMore(), { rootMargin: "800px" }).observe(byId("more"));
