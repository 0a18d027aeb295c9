// <task-log>: the end of one try's log, which follows the try until it ends.

import { get } from "./api.js";
import { toast } from "./dialog.js";
import { h, patch } from "./dom.js";
import { harmless } from "./format.js";
import { icon } from "./icons.js";
import { tool } from "./parts.js";

const KEPT = 500_000;
const MOST_LINES = 5000;
const ERROR = /\b(ERROR|CRITICAL|FATAL)\b|^Traceback |^[\w.]*(Error|Exception)\b/;

class TaskLog extends HTMLElement {
  /** {path, query, fileName}. Another log is another element. */
  model;
  #text = "";
  #page = null;
  #cut = false;
  #problem = null;
  #filter = "";
  #timer;

  connectedCallback() {
    this.#read();
  }

  disconnectedCallback() {
    clearTimeout(this.#timer);
  }

  async #read() {
    try {
      if (!document.hidden || !this.#page) {
        const page = await get(this.model.path, { ...this.model.query, after: this.#page?.cursor });
        const changed = page.text || this.#problem || page.complete !== this.#page?.complete;
        this.#cut ||= page.cut || this.#text.length + page.text.length > KEPT;
        [this.#text, this.#page, this.#problem] = [(this.#text + page.text).slice(-KEPT), page, null];
        if (changed) this.#draw();
      }
    } catch (error) {
      this.#problem = error.message;
      this.#draw();
    }
    if (this.isConnected && !this.#page?.complete) {
      this.#timer = setTimeout(() => this.#read(), this.#page?.more ? 0 : 1000);
    }
  }

  #draw() {
    const before = this.querySelector(".lines");
    const following = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 40;
    const all = this.#text ? harmless(this.#text).replace(/\n$/, "").split("\n") : [];
    const lines = all.filter((line) => line.toLowerCase().includes(this.#filter));
    const kind = (line) => (ERROR.test(line) ? "error" : /\bWARN(ING)?\b/.test(line) && "warning");
    const oninput = (event) => {
      this.#filter = event.target.value.toLowerCase();
      this.#draw();
    };
    const filter = h("input", { type: "search", placeholder: "Filter lines", "aria-label": "Filter lines", oninput });
    patch(this, [
      h(
        ".toolbar",
        h(
          "",
          this.#page && !this.#page.complete && h("span.badge", { "data-state": "running" }, icon("running"), "live"),
        ),
        h("label.search", icon("search"), filter),
        tool("download", "Download the whole log", () => this.#download().catch((error) => toast(error.message))),
      ),
      h(
        ".lines",
        { tabindex: 0, role: "log", "aria-label": "Log" },
        (this.#cut || lines.length > MOST_LINES) &&
          h(".aside", "Earlier lines are left out. The download has them all."),
        lines.slice(-MOST_LINES).map((line) => h(".line", { class: kind(line) }, line || " ")),
        !lines.length &&
          !this.#problem &&
          h(".aside", all.length ? "No line matches." : "This try has written nothing."),
        this.#problem && h(".aside.error", this.#problem),
      ),
    ]);
    if (following) this.querySelector(".lines").scrollTop = 1e9;
  }

  async #download() {
    const texts = [];
    for (let page = { cursor: "", more: true }; page.more; texts.push(page.text)) {
      page = await get(this.model.path, { ...this.model.query, after: page.cursor });
    }
    const href = URL.createObjectURL(new Blob(texts, { type: "text/plain" }));
    h("a", { href, download: this.model.fileName }).click();
    URL.revokeObjectURL(href);
  }
}

customElements.define("task-log", TaskLog);
