// What the pages of a DAG and of a run both have.

import { Refusal, getOnce, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { harmless } from "../format.js";
import { flipped } from "../graph.js";
import { card, empty, tabs } from "../parts.js";

const MOST_LINES = 10_000;

/** The strip of tabs, and the one that is chosen. The first has the page's own address. */
export function tabbed(all, path, chosen = Object.keys(all)[0]) {
  if (!Object.hasOwn(all, chosen)) throw new Refusal(404, "There is no such page.");
  const choice = (name, index) => [
    name[0].toUpperCase() + name.slice(1),
    index ? `${path}/${name}` : path,
    name === chosen,
  ];
  return [tabs(Object.keys(all).map(choice)), all[chosen]];
}

export const loadDrawing = (path) => orRefusal(getOnce(`${path}/graph`, { flip: flipped() }));

export function graphCard(drawing, summary, caption) {
  if (drawing.refused) return card(null, empty("layers", "No graph", drawing.refused));
  if (!drawing.boxes.length) return card(null, empty("layers", "This DAG has no tasks"));
  return h("section.card.canvas", h("task-graph", { model: { drawing, ...summary } }), caption);
}

export async function codeTab(path) {
  const { file, bundle, current, lines } = await getOnce(`${path}/code`);
  const line = (pieces) =>
    h(
      ".line",
      pieces.map(([kind, text]) => (kind ? h("span", { class: kind }, harmless(text)) : harmless(text))),
    );
  const version = h(
    "span.tag",
    { class: !current && "warn", title: `Bundle ${bundle}` },
    current ? "newest code" : "the DAG folder has changed since",
  );
  const cut = lines.length > MOST_LINES && h("p.footnote", "The rest of the file is too long to show.");
  return {
    content: h(
      "section.card",
      h("header", h("h2.mono", file), version),
      h(".source", lines.slice(0, MOST_LINES).map(line)),
      cut,
    ),
  };
}
