"use strict";
// The data's text reaches the page only as text nodes. Cells come already spelled for fixes.csv.
const $ = selector => document.querySelector(selector);
const review = JSON.parse($("#review").textContent);
const COLUMNS = ["id", "code", "score", "same_as", "action", "value", "detail"];
const ACTIONS = ["keep", "drop", "relabel", "move"];
const FORCE = {keep: 0, move: 1, relabel: 2, drop: 3}; // Which of a record's proposals counts.
const KEEP = {action: "keep", value: ""};
const CARDS_PER_PAGE = 8;
const STORE = `shardmill ${review.key}`;
const nameOf = named => named.name ?? named.cell;
const number = count => count.toLocaleString("en");

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Decisions, by id

let rows, proposed;
let lacks = review.findings.reduce((sum, finding) => sum + finding.lacks, 0);
const chosen = new Map();
const decisionOf = id => chosen.get(id) ?? proposed.get(id) ?? KEEP;

function propose(all) {
  [rows, proposed] = [all, new Map()];
  for (const row of rows) {
    if (FORCE[row.action] > FORCE[(proposed.get(row.id) ?? KEEP).action]) proposed.set(row.id, row);
  }
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    $("#saved").textContent = "This browser won't keep your choices over a reload.";
  }
}

function restore() {
  withStorage(storage => {
    const stored = JSON.parse(storage.getItem(STORE) ?? "[]");
    chosen.clear();
    for (const [id, decision] of stored) chosen.set(id, decision);
  });
}

function save() {
  withStorage(storage => storage.setItem(STORE, JSON.stringify([...chosen])));
  refresh();
}

// fixes.csv

function fixes() {
  const listed = new Set(rows.map(row => row.id));
  const twins = [...chosen.keys()].filter(id => !listed.has(id)).map(id => ({id}));
  const lines = [...rows, ...twins].map(row => {
    const {action, value} = decisionOf(row.id);
    // A kept record's likely class stays, for whoever edits the file.
    const isHint = action === "keep" && row.action === "keep";
    const fixed = {...row, action, value: isHint ? row.value : value};
    return COLUMNS.map(column => String(fixed[column] ?? ""));
  });
  const quoted = cell => (/[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  return ["\ufeff", ...[COLUMNS, ...lines].map(line => line.map(quoted).join(",") + "\r\n")];
}

function parse(text) {
  const lines = [[]];
  for (const [, inner, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^,\r\n]*))(,|\r?\n|$)/gy)) {
    lines.at(-1).push(inner?.replaceAll('""', '"') ?? plain);
    if (end !== ",") lines.push([]);
  }
  const [header, ...rest] = lines.filter(line => line.some(Boolean));
  return rest.map(line => Object.fromEntries(header.map((column, at) => [column, line[at]])));
}

$("#lacking input").onchange = async ({target}) => {
  const all = parse(await target.files[0].text());
  const ids = new Set(all.map(row => row.id));
  const total = review.findings.reduce((sum, finding) => sum + finding.total, 0);
  if (all.length < total || !rows.every(row => ids.has(row.id))) {
    $("#lacking span").textContent = "That file lacks some of this report's rows.";
    return;
  }
  propose(all);
  lacks = 0;
  refresh();
};

$("#download").onclick = () => {
  const href = URL.createObjectURL(new Blob(fixes(), {type: "text/csv"}));
  make("a", {href, download: lacks ? "fixes-partial.csv" : "fixes.csv"}).click();
};

$("#reset").onclick = () => {
  if (!confirm("Forget your choices, and go back to the proposed fixes?")) return;
  chosen.clear();
  save();
};

// A record's card

function preview(record) {
  if (record.picture) {
    const className = record.tiny ? "tiny" : "";
    const onclick = () => {
      Object.assign($("#zoom img"), {src: record.picture, className});
      $("#zoom").showModal();
    };
    return make("img", {src: record.picture, alt: nameOf(record), className, onclick});
  }
  const line = ([name, value]) => make("tr", {}, make("th", {}, name), make("td", {}, value));
  return record.values && make("div", {className: "row"}, make("table", {}, ...record.values.map(line)));
}

function card(record, row, other) {
  const id = record.cell;
  const picker = make("select", {});
  let asked = null; // An action that still waits for its class or split.

  function act(action) {
    asked = null;
    if (!review[action]) {
      chosen.set(id, {action, value: ""});
    } else if (decisionOf(id).action !== action) {
      const key = action === "move" ? "split" : "label";
      const others = review[action].filter(choice => nameOf(choice) !== record[key]);
      const isHinted = record === review.records[row.record] && (row.action === "move") === (action === "move");
      const likely = others.find(choice => isHinted && choice.cell === row.value)
        ?? others.find(choice => nameOf(choice) === other?.[key] || others.length === 1);
      if (likely) chosen.set(id, {action, value: likely.cell});
      else asked = action;
    }
    save();
    (review[action] ? picker : element).focus();
  }

  const buttons = ACTIONS.map(action => make("button", {
    value: action,
    disabled: review[action]?.length < 2,
    onclick: () => act(action),
  }, action[0].toUpperCase() + action.slice(1)));

  function show() {
    const {action, value} = decisionOf(id);
    element.dataset.action = action;
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === action);
    const listed = asked ?? action;
    picker.hidden = !review[listed];
    if (!picker.hidden && picker.name !== listed) {
      const prompt = listed === "move" ? "Choose a split" : "Choose a class";
      const options = review[listed].map(choice => new Option(nameOf(choice), choice.cell));
      picker.replaceChildren(make("option", {value: "", disabled: true}, prompt), ...options);
      Object.assign(picker, {name: listed, ariaLabel: prompt});
    }
    picker.value = asked ? "" : value;
  }

  picker.onchange = () => {
    chosen.set(id, {action: picker.name, value: picker.value});
    asked = null;
    save();
  };
  const facts = [
    record.label && make("b", {}, record.label),
    make("span", {}, record.split),
    record.source && make("span", {className: "soft", title: "The source's size"}, record.source),
  ];
  const element = make("div", {className: "record", tabIndex: 0, role: "group", ariaLabel: nameOf(record), act, show},
    preview(record),
    make("p", {className: "path"}, nameOf(record)),
    make("p", {className: "about"}, ...facts),
    make("div", {className: "actions"}, ...buttons),
    picker);
  return element;
}

function refresh() {
  for (const element of document.querySelectorAll(".record")) element.show();
  const counts = {keep: 0, drop: 0, relabel: 0, move: 0};
  for (const id of new Set([...proposed.keys(), ...chosen.keys()])) counts[decisionOf(id).action]++;
  const changes = ACTIONS.slice(1).map(action => `${number(counts[action])} to ${action}`);
  $("#tally").textContent = changes.join(" · ");
  $("#reset").disabled = !chosen.size;
  $("#lacking").hidden = !lacks;
  $("#download").textContent = lacks ? "Download fixes-partial.csv" : "Download fixes.csv";
}

// A finding's pages

// A pair often has a row for each of its sides. It is shown once, with the one to change first.
function itemsOf(rows) {
  const items = new Map();
  for (const row of rows) {
    const key = "twin" in row ? [row.record, row.twin].sort().join() : items.size;
    if (!items.has(key) || FORCE[row.action] > FORCE[items.get(key).action]) items.set(key, row);
  }
  return [...items.values()];
}

function pager(finding) {
  const items = itemsOf(finding.rows);
  const hasTwins = items.some(row => "twin" in row);
  const size = hasTwins ? CARDS_PER_PAGE / 2 : CARDS_PER_PAGE;
  const last = Math.ceil(items.length / size) - 1;
  let page = 0;

  function item(row) {
    const [record, twin] = [review.records[row.record], review.records[row.twin]];
    const score = row.score < 1 && make("span", {className: "soft"}, ` · score ${row.score}`);
    return make("li", {},
      make("div", {className: "sides"}, card(record, row, twin), twin && card(twin, row, record)),
      row.detail && make("p", {className: "detail"}, nameOf(row.detail), score));
  }

  function turn(by) {
    if (page + by < 0 || page + by > last) return false;
    page += by;
    const some = items.slice(page * size, (page + 1) * size);
    list.replaceChildren(...some.map(item));
    place.textContent = `${number(page * size + 1)}–${number(page * size + some.length)} of ${number(items.length)}`;
    [back.disabled, next.disabled] = [page === 0, page === last];
    refresh();
    return true;
  }

  const all = action => make("button", {
    className: `${action}-page`,
    onclick() {
      for (const row of items.slice(page * size, (page + 1) * size)) {
        chosen.set(review.records[row.record].cell, {action, value: ""});
      }
      save();
    },
  }, `${action === "keep" ? "Keep" : "Drop"} ${hasTwins ? "first ones" : "these"}`);

  const list = make("ul", {className: hasTwins ? "flagged twins" : "flagged", turn});
  const place = make("span", {className: "position"});
  const back = make("button", {className: "back", ariaLabel: "Previous page", onclick: () => turn(-1)}, "‹");
  const next = make("button", {className: "next", ariaLabel: "Next page", onclick: () => turn(1)}, "›");
  const seen = items.map(row => review.records[row.record]).filter(r => r.picture || r.values).length;
  const limits = [
    finding.rows.length < finding.total && `This page lists only the first ${number(finding.rows.length)} of ${number(finding.total)} records. The fixes.csv beside it has them all.`,
    seen < items.length && `Only ${number(seen)} are shown with a picture or values.`,
  ].filter(Boolean);
  $(`#finding-${finding.index}`).append(...[
    items.length > 1 && make("div", {className: "pages"}, back, place, next, all("keep"), all("drop")),
    list,
    limits.length && make("p", {className: "limits soft"}, limits.join(" ")),
  ].filter(Boolean));
  turn(0);
}

// Keys

function step(from, by) {
  const list = from.closest(".flagged");
  const cards = within => [...within.querySelectorAll(".record")];
  const beside = within => cards(within)[cards(within).indexOf(from) + by];
  const to = beside(list) ?? (list.turn(by) ? cards(list).at(by > 0 ? 0 : -1) : beside(document));
  to?.focus({preventScroll: true});
  to?.scrollIntoView({block: "nearest"});
}

document.onkeydown = event => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("#zoom").open) return;
  const current = event.target.closest(".record");
  const by = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  const action = ACTIONS.find(name => name[0] === event.key.toLowerCase());
  if (event.target.matches("select")) {
    if (event.key === "Enter") step(current, 1);
    else if (event.key === "Escape") current.focus();
    else return;
  } else if (by) {
    if (current) step(current, by);
    else (event.target.closest(".finding")?.querySelector(".record") ?? $(".record")).focus();
  } else if (current && action && !current.querySelector(`[value=${action}]`).disabled) {
    current.act(action);
    if (!review[action]) step(current, 1);
  } else return;
  event.preventDefault();
};

$("#zoom").onclick = () => $("#zoom").close();
// Another tab of this report would otherwise write over this one's choices.
onstorage = () => {
  restore();
  refresh();
};

propose(review.findings.flatMap(({code, rows}) => rows.map(row => ({
  ...row,
  code,
  id: review.records[row.record].cell,
  same_as: review.records[row.twin]?.cell,
  detail: row.detail?.cell,
}))));
restore();
review.findings.forEach(pager);
$("#lacking span").textContent = `This page has no room for ${number(lacks)} of the proposed fixes.`;
$("#decisions").hidden = false;
