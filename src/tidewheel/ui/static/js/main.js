// Finds the page for the address, draws it, and draws it again as things change.

import { Refusal, forget, get, logIn } from "./api.js";
import { h, patch } from "./dom.js";
import { go } from "./links.js";
import { activityPage } from "./pages/activity.js";
import { dagPage } from "./pages/dag.js";
import { dagsPage } from "./pages/dags.js";
import { runPage } from "./pages/run.js";
import { taskPage } from "./pages/task.js";
import { applyTheme, locked, missing, shell } from "./shell.js";

// A page takes the parts of its path and answers {title, content, busy}. A busy page is asked again sooner.
const PAGES = [
  [/^\/$/, dagsPage],
  [/^\/activity$/, activityPage],
  [/^\/dags\/([^/]+)\/runs\/([^/]+)\/tasks\/([^/]+)(?:\/mapped\/(\d+))?(?:\/(\w+))?\/?$/, taskPage],
  [/^\/dags\/([^/]+)\/runs\/([^/]+)(?:\/(\w+))?\/?$/, runPage],
  [/^\/dags\/([^/]+)(?:\/(\w+))?\/?$/, dagPage],
];
const [SOON, LATER] = [1500, 6000];

const app = document.getElementById("app");
let [turn, timer, shown, status] = [0, null, null, null];

async function load() {
  for (const [pattern, page] of PAGES) {
    const parts = pattern.exec(location.pathname)?.slice(1);
    if (parts) return page(...parts.map((part) => part && decodeURIComponent(part)));
  }
  throw new Refusal(404, "There is no such page.");
}

async function draw() {
  clearTimeout(timer);
  const [mine, path] = [++turn, location.pathname];
  const [state, page] = await Promise.allSettled([get("/status"), load()]);
  if (mine !== turn) return;
  status = state.value ?? status;
  const error = page.reason;
  if (error && !(error instanceof Refusal)) reportError(error);
  if (error && path === shown && ![401, 404].includes(error.status)) {
    // What was last known is more use than an empty page.
    patch(app.children[1], [...shell(status, error.message)[1].childNodes]);
  } else {
    const content = error ? (error.status === 401 ? locked() : missing(error)) : h("main", page.value.content);
    patch(app, shell(status, null, content));
    document.title = [page.value?.title, "Tidewheel"].filter(Boolean).join(" · ");
    if (path !== shown && !error) scrollTo(0, 0);
    shown = error ? null : path;
  }
  if (!document.hidden) timer = setTimeout(draw, page.value?.busy ? SOON : LATER);
}

function redraw() {
  forget();
  draw();
}

async function enter() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    history.replaceState(null, "", location.pathname + location.search);
    // If it is refused, the page says what to do.
    await logIn(token).catch(() => {});
  }
  redraw();
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    go(link.href);
  }
});
addEventListener("refresh", redraw);
addEventListener("popstate", enter);
addEventListener("visibilitychange", () => document.hidden || draw());
applyTheme();
enter();
