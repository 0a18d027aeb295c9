// The keyboard. An element that has `data-key` is pressed by that key, so a page needs no table of its own.

import { show } from "./dialog.js";
import { h } from "./dom.js";

const HELP = [
  ["/", "Search"],
  ["j k", "Next and previous row"],
  ["Enter", "Open the row"],
  ["1 2 3", "Choose a tab"],
  ["u", "Up one level"],
  ["d a", "DAGs, Activity"],
  ["l", "The failed task's log"],
  ["t b", "Trigger, backfill"],
  ["c m x", "Clear, mark, cancel"],
  ["?", "This list"],
];

export function showKeys() {
  const row = ([keys, effect]) =>
    h(
      "li",
      effect,
      h(
        "span",
        keys.split(" ").map((key) => h("kbd", key)),
      ),
    );
  show("Keyboard", h("ul.keys", HELP.map(row)));
}

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const from = rows.indexOf(document.activeElement);
  rows[from < 0 ? 0 : Math.min(Math.max(from + by, 0), rows.length - 1)]?.focus();
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    if (event.target.dataset.key && (event.key === "Enter" || event.key === "ArrowDown")) {
      event.preventDefault();
      step(1);
    }
    return;
  }
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else if (event.key === "?") showKeys();
  else if (target) target.matches("input") ? target.focus() : target.click();
  else return;
  event.preventDefault();
});
