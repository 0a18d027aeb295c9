// What is around every page: the bar, the banners, and what stands in for a page that cannot be shown.

import { logIn } from "./api.js";
import { toast } from "./dialog.js";
import { h } from "./dom.js";
import { ago, inUtc } from "./format.js";
import { icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { refresh } from "./links.js";
import { command, empty, tool } from "./parts.js";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
}

function flipTheme() {
  const dark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.theme = dark ? "light" : "dark";
  applyTheme();
}

function flipZone() {
  localStorage.zone = inUtc() ? "local" : "utc";
  refresh();
}

function bar(status) {
  const onActivity = location.pathname === "/activity";
  return h(
    "header.bar",
    h("a.brand", { href: "/" }, h("img", { src: "/static/wheel.svg", alt: "" }), "Tidewheel"),
    h(
      "nav",
      h("a", { href: "/", "aria-current": !onActivity && "page", "data-key": "d" }, "DAGs"),
      h("a", { href: "/activity", "aria-current": onActivity && "page", "data-key": "a" }, "Activity"),
    ),
    h(".grow"),
    status && h("span.target", { "data-state": status.silent ? "failed" : "success" }, status.target),
    tool(null, "Show times in UTC or in local time", flipZone, inUtc() ? "UTC" : "Local"),
    tool("theme", "Light or dark", flipTheme),
    tool("keys", "Keyboard shortcuts", showKeys),
  );
}

function silence({ last_tick }) {
  const since = last_tick ? `The scheduler last ticked ${ago(last_tick)}` : "The scheduler has not ticked yet";
  return [`${since}, so scheduled runs do not start. `, command("tidewheel doctor"), " says why."];
}

export function shell(status, trouble, content) {
  const warning = trouble ?? (status?.silent && silence(status));
  return [bar(status), h("", warning && h(".banner", { role: "alert" }, icon("warning"), h("span", warning))), content];
}

export function locked() {
  const input = h("input", { type: "password", placeholder: "Token", "aria-label": "Token", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    const token = event.target.elements[0].value.trim().replace(/.*#token=/, "");
    logIn(token).then(refresh, () => toast("That is not this server's token."));
  };
  const advice = [
    "Open the link that ",
    command("tidewheel ui"),
    " or ",
    command("tidewheel dev"),
    " printed, or paste it here.",
  ];
  return h(
    "main",
    empty("lock", "This console needs its token", advice),
    h("form.unlock", { onsubmit }, input, h("button.button.primary", "Unlock")),
  );
}

export const missing = (error) =>
  h(
    "main",
    empty(
      "warning",
      error.status === 404 ? "Not found" : "This page cannot be shown",
      error.message,
      " ",
      h("a", { href: "/" }, "All DAGs"),
    ),
  );

/** The trail above a title: pairs of a text and an address. */
export const trail = (...steps) =>
  h(
    "nav.trail",
    { "aria-label": "Breadcrumbs" },
    steps.map(([text, href], index) => h("a", { href, "data-key": index === steps.length - 1 && "u" }, text)),
  );
