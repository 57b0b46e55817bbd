"use strict";
// Users' text reaches the page only as text nodes, never as markup.
const { intentions, actions, sequences, others } = JSON.parse(document.getElementById("explorer-data").textContent);
const [search, shown, list, detail] = ["search", "shown", "list", "detail"].map((id) => document.getElementById(id));
// A sequence's first line is its true intention (or, unlabelled, its answer) and its second the rival.
const STROKES = [["#0072b2", "", 3], ["#d55e00", "8 4", 3], ["#009e73", "2 3", 1.5], ["#cc79a7", "9 3 2 3", 1.5], ["#5b6675", "", 1]];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child !== false));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const strong = (text) => html("b", {}, html("bdi", {}, text));
const breakable = (text) => text.split(/(?<=_)/).map((part) => [part, html("wbr", {})]);
const percent = (permille) => (permille > 994 ? ">99%" : permille < 5 ? "<1%" : `${Math.round(permille / 10)}%`);
const nameOf = (sequence, line) => intentions[sequence.lines[line]];
const actionAt = (sequence, k) => (sequence.actions ? actions[sequence.actions[k]] : `action ${sequence.steps[k]}`);
const lengthOf = (sequence) => sequence.steps.at(-1);

function times(weight) {
  const factor = Math.exp(Math.abs(weight));
  return factor >= 1000 ? "×1000+" : `×${factor.toFixed(factor < 9.95 ? 1 : 0)}`;
}

// The parts of a step's pull that came from its timing and features.
const cuesAt = (sequence, k) => (sequence.cues?.[k] ?? []).map(([phrase, weight]) => ({ phrase: actions[phrase], weight }));

function stroke(line) {
  const [colour, dashes, width] = STROKES[line];
  return { fill: "none", stroke: colour, "stroke-dasharray": dashes, "stroke-width": width, "stroke-linejoin": "round" };
}

function badge(sequence) {
  if (!sequence.labelled) return html("span", { class: "badge" }, "unlabelled");
  if (sequence.wrong) return html("span", { class: "badge wrong" }, sequence.tied ? "tied" : "wrong");
  if (sequence.leadsFrom > 1) return html("span", { class: "badge late" }, "right in the end");
  return html("span", { class: "badge right" }, "right");
}

// The step that pulled hardest toward the rival, while the rival could still lead.
function misleadingStep(sequence) {
  const early = sequence.weights.filter((_, k) => sequence.steps[k] <= sequence.rivalLeadsUntil);
  const worst = Math.min(...early);
  return worst < 0 ? early.indexOf(worst) : -1;
}

function outcome(sequence) {
  const [first, rival] = [0, sequence.winner].map((line) => strong(nameOf(sequence, line)));
  const [own, theirs] = [0, sequence.winner].map((line) => percent(sequence.permille[line].at(-1)));
  if (sequence.wrong && sequence.tied) return ["The intention was ", first, ", which ended in a tie with ", rival, ` at ${own}. `];
  if (sequence.wrong) return ["The intention was ", first, ` (${own} at the end), but the answer was `, rival, ` (${theirs}). `];
  const lead = sequence.tied ? "ends in a tie at" : `leads from action ${sequence.leadsFrom} on, and ends at`;
  return [sequence.labelled ? "The true intention, " : "The answer, ", first, `, ${lead} ${own}. `];
}

function reasons(sequence) {
  const name = (line) => html("bdi", {}, nameOf(sequence, line));
  const inTraining = (key, k) =>
    [1, 0].map((line) => [`${sequence.training[line][key][k]} of ${sequence.training[line].size} for `, name(line), line ? " and " : ""]);
  const pull = (k, line) => [
    `action ${sequence.steps[k]}, `, strong(actionAt(sequence, k)), ` (odds ${times(sequence.weights[k])} for `, name(line),
    cuesAt(sequence, k).filter(({ weight }) => weight < 0 === Boolean(line)).slice(0, 1)
      .map(({ phrase, weight }) => [`, with ${times(weight)} from `, strong(phrase)]),
    ")",
  ];
  const found = [];
  const misleading = misleadingStep(sequence);
  if (sequence.labelled && sequence.winner !== 1 && sequence.rivalLeadsUntil) {
    found.push(strong(nameOf(sequence, 1)), ` was last ahead after action ${sequence.rivalLeadsUntil}. `);
  }
  if (misleading >= 0) {
    found.push(sequence.labelled ? "It was misled most by " : "The main sign against it was ", pull(misleading, 1), ". ");
    const [own, theirs] = (sequence.training ?? []).map((line) => line.containing[misleading] / line.size);
    if (theirs > 1.5 * own) found.push("Of the training sequences, ", inTraining("containing", misleading), " have that action. ");
    else if (own > 0) found.push("That action does occur in ", name(0), ", but at this point it fitted ", name(1), " better. ");
  }
  const last = sequence.steps.findLastIndex((step) => step <= sequence.rivalLeadsUntil);
  if (sequence.training?.[1].sameStart[last] > 0) {
    const start = sequence.steps[last] > 1 ? `these same ${sequence.steps[last]} actions` : "this same action";
    found.push("In training, ", inTraining("sameStart", last), ` begin with ${start}. `);
  }
  const best = sequence.weights.indexOf(Math.max(...sequence.weights));
  if (sequence.weights[best] > 0.1) found.push(sequence.wrong ? "The best sign of the truth was " : "The clearest sign was ", pull(best, 0), ".");
  else if (sequence.wrong) found.push("No action spoke for ", name(0), ".");
  return found;
}

function chart(sequence) {
  // Drawn at the size that it has, so that its text keeps its own.
  const [width, height, left, right, top, bottom] = [detail.clientWidth, 244, 44, 16, 26, 40];
  const misleading = sequence.steps[misleadingStep(sequence)];
  const length = lengthOf(sequence);
  const x = (step) => left + (width - left - right) * (length > 1 ? (step - 1) / (length - 1) : 0.5);
  const y = (permille) => top + (height - top - bottom) * (1 - permille / 1000);
  const every = Math.ceil(length / Math.floor(width / 38));
  const ticks = Array.from({ length: Math.floor(length / every) }, (_, k) => (k + 1) * every);
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Probabilities after each action" },
    [0, 500, 1000].map((level) => [
      svg("line", { x1: left, x2: width - right, y1: y(level), y2: y(level), stroke: "#dfe4ea" }),
      svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, `${level / 10}%`),
    ]),
    ticks.map((step) => svg("text", { x: x(step), y: height - 22, "text-anchor": "middle" }, step)),
    svg("text", { x: width / 2, y: height - 4, "text-anchor": "middle" }, "actions seen"),
    Boolean(misleading) && svg("g", { class: "misleading" },
      svg("rect", { x: x(misleading) - 7, y: top - 6, width: 14, height: height - top - bottom + 12, rx: 4 }),
      svg("text", { x: x(misleading) + (x(misleading) > width / 2 ? 7 : -7), y: 13, "text-anchor": x(misleading) > width / 2 ? "end" : "start" },
        `action ${misleading} ${sequence.labelled ? "misled most" : "spoke most against it"}`)),
    sequence.permille.map((values, line) => [
      svg("polyline", { ...stroke(line), points: values.map((value, k) => `${x(sequence.steps[k])},${y(value)}`).join(" ") }),
      length <= 40 && values.map((value, k) =>
        svg("circle", { cx: x(k + 1), cy: y(value), r: line < 2 ? 3.5 : 2, fill: STROKES[line][0] })),
    ]).reverse(),
  );
}

function key(sequence) {
  return html("div", { class: "key" }, sequence.lines.map((_, line) => html("span", {},
    svg("svg", { width: 28, height: 8 }, svg("line", { ...stroke(line), x2: 28, y1: 4, y2: 4 })),
    html("bdi", {}, nameOf(sequence, line)), line === 0 && sequence.labelled && " (true)",
  )));
}

function pullBar(weight, largest) {
  const size = (44 * Math.abs(weight)) / largest;
  return svg("svg", { class: "pull" },
    svg("rect", { x: weight > 0 ? 45 - size : 45, width: size, height: 10, fill: STROKES[weight > 0 ? 0 : 1][0] }),
    svg("line", { x1: 45, x2: 45, y2: 10, stroke: "#5b6675" }));
}

function stepTable(sequence) {
  const pair = () => [0, 1].map((line) => html("th", { style: `color: ${STROKES[line][0]}` }, breakable(nameOf(sequence, line))));
  const group = (title, colspan) => html("th", { class: "group", colspan }, title);
  const largest = Math.max(1, ...sequence.weights.map(Math.abs));
  const misleading = misleadingStep(sequence);
  const training = sequence.training ?? [];
  const text = { class: "text" };
  return html("div", { class: "scroll" }, html("table", { class: "steps" },
    html("thead", {},
      html("tr", {}, group("", 2), group("probability after it", 2), group("", 1), training.length > 0 && group("in training", 2)),
      html("tr", {}, html("th", {}, "step"), html("th", text, "action"), pair(), html("th", {}, "pull on the odds"), training.length > 0 && pair())),
    html("tbody", {}, sequence.steps.map((step, k) => html("tr", k === misleading ? { class: "decisive" } : {},
      html("td", {}, step), html("td", text, actionAt(sequence, k), cuesAt(sequence, k).map(({ phrase, weight }) =>
        html("div", { class: "quiet" }, html("bdi", {}, phrase), " ", html("span", { style: `color: ${STROKES[weight > 0 ? 0 : 1][0]}` }, times(weight))))),
      [0, 1].map((line) => html("td", {}, percent(sequence.permille[line][k]))),
      html("td", {}, times(sequence.weights[k]), pullBar(sequence.weights[k], largest)),
      training.map((line) => html("td", {}, `${line.containing[k]} of ${line.size}`)),
    )))));
}

function open(sequence, button) {
  for (const other of list.children) other.setAttribute("aria-current", other === button);
  const length = lengthOf(sequence);
  const facts = [sequence.user && `user ${sequence.user}`, sequence.split, `${length} action${length > 1 ? "s" : ""}`];
  if (sequence.steps.length < length) facts.push(`the ${sequence.steps.length} that weighed most are shown`);
  detail.replaceChildren(
    html("h3", {}, html("bdi", {}, sequence.id), " ", badge(sequence)),
    html("p", { class: "quiet" }, facts.filter(Boolean).join(" · ")),
    html("p", { class: "why" }, outcome(sequence), reasons(sequence)),
    key(sequence), chart(sequence), stepTable(sequence),
    html("p", { class: "quiet" }, "An action's pull multiplies the odds of the intention in its colour against the other.",
      Boolean(sequence.cues) && " It includes the parts that are listed below the action.",
      Boolean(sequence.training) && " The last two columns count the training sequences that have the action anywhere."),
  );
}

// A view is what the list shows and which sequence is open. The browser's history keeps them.
let view = { words: "", mistake: null, open: 0 };

function matching({ words, mistake }) {
  if (mistake) {
    const [truth, answer] = mistake;
    return [...sequences, ...others].filter((one) => one.labelled && one.lines[0] === truth && one.lines[1] === answer && one.rivalLeadsUntil);
  }
  const wanted = words.trim().toLowerCase();
  return sequences.filter((one) => {
    const names = [0, 1].slice(0, one.rivalLeadsUntil ? 2 : 1).map((line) => nameOf(one, line));
    return [one.id, one.user, ...names, ...(one.actions ?? []).map((k) => actions[k])].some((text) => text.toLowerCase().includes(wanted));
  });
}

function filterName({ words, mistake }) {
  if (mistake) return [" with ", strong(intentions[mistake[0]]), " taken for ", strong(intentions[mistake[1]])];
  return words.trim() ? [" that match ", strong(words.trim())] : [];
}

function go(change, replace = false) {
  const isNewList = !("open" in change);
  view = { ...view, open: 0, ...change };
  history[replace ? "replaceState" : "pushState"](view, "");
  if (isNewList) show();
  else open(matching(view)[view.open], list.children[view.open]);
}

function show() {
  const chosen = matching(view);
  if (search.value !== view.words) search.value = view.words;
  list.replaceChildren(...chosen.map((sequence, place) => {
    const summary = sequence.rivalLeadsUntil && sequence.labelled ? [html("bdi", {}, nameOf(sequence, 0)), " → ", nameOf(sequence, 1)] : nameOf(sequence, 0);
    const button = html("button", {}, html("b", {}, sequence.id), html("small", {}, summary), badge(sequence));
    button.onclick = () => go({ open: place }, place === view.open);
    return button;
  }));
  const all = html("button", { class: "link" }, "show all");
  all.onclick = () => go({ words: "", mistake: null });
  const name = filterName(view);
  shown.replaceChildren(`${chosen.length} sequence${chosen.length === 1 ? "" : "s"}`, ...name, ...(name.length ? [" · ", all] : []));
  if (chosen[view.open]) open(chosen[view.open], list.children[view.open]);
  else detail.replaceChildren(html("p", { class: "quiet" }, "No sequence in this page matches."));
}

// One search is one step back, however many keys it took.
search.oninput = () => go({ words: search.value, mistake: null }, view.words !== "");
for (const button of document.querySelectorAll("button[data-truth]")) {
  button.onclick = () => {
    go({ words: "", mistake: [button.dataset.truth, button.dataset.answer].map(Number) });
    document.getElementById("explorer").scrollIntoView();
  };
}
onpopstate = ({ state }) => {
  // A link within the page makes an entry without a view.
  if (state) { view = state; show(); } else history.replaceState(view, "");
};
let drawnWidth = detail.clientWidth;
onresize = () => {
  if (drawnWidth !== detail.clientWidth) show();
  drawnWidth = detail.clientWidth;
};
view = history.state ?? view;
history.replaceState(view, "");
show();
