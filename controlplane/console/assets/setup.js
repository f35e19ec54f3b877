// This module shows how far a workspace's container has come: pull, build, clone and setup.

import { request } from "./api.js";
import { h } from "./dom.js";
import { badge, bullets, command, note, section } from "./widgets.js";
import { agentPath, qualifiedName } from "./workload.js";

const maxLines = 300;
const maxCharacters = 64 << 10;

/** @type {Record<string, [label: string, tone: string]>} */
const states = { Running: ["Setting up", "busy"], NeedsKey: ["Needs your key", "busy"], Failed: ["Failed", "bad"], Done: ["Done", "good"] };

// eslint-disable-next-line no-control-regex -- These are what it removes.
const terminalCodes = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*|[\x00-\x08\x0b-\x1f\x7f]/g;

/**
 * Returns what a terminal would leave of some output. A carriage return starts its line again.
 * @param {string} text
 */
export function plainText(text) {
  const lines = text.slice(-maxCharacters).split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "");
  return lines.join("\n").replace(terminalCodes, "").trimEnd();
}

/**
 * Reports whether a workload's container is being made or set up.
 * @param {Workload} w
 */
export function isUnderWay(w) {
  return w.setup !== undefined && (w.phase === "Ready" ? !["Done", "Failed"].includes(w.setup.state) : ["Pending", "Failed"].includes(w.phase));
}

/**
 * Returns the end of the pull's and build's output, and of the container's. Either may not exist yet. Asking
 * again, instead of following, carries on when one container replaces another.
 * @param {Workload} w
 */
export async function loadOutput(w) {
  const logs = await Promise.all([{ container: "build" }, undefined].map((which) =>
    request("GET", agentPath(w, "logs"), { query: { ...which, tailLines: String(maxLines) } }).then((response) => response.text()).catch(() => "")));
  return logs.map(plainText).filter(Boolean).join("\n");
}

/** @param {string} output */
export function outputPane(output) {
  return h("div", { class: "output", role: "log", "aria-label": "Output", "aria-live": "off", tabindex: 0 }, h("pre", {}, output || "There is no output yet."));
}

/**
 * @param {Workload} w
 * @param {string | undefined} output is undefined until it is wanted.
 * @param {() => void} showOutput
 */
export function setupSection(w, output, showOutput) {
  const { setup, leftOut, problem } = w;
  if (!setup) return null;
  const state = states[setup.state];
  return section("Setup", output === undefined && h("button", { onclick: showOutput }, "Show output"), h("div", { class: "card advice" },
    h("div", { class: "actions" }, state && badge(...state), h("p", {}, setup.message)),
    setup.state === "NeedsKey" && h("div", { class: "actions" }, note("This lends it your ssh agent, for the clone alone:"), command(`warren create ${qualifiedName(w)}`)),
    setup.state === "Failed" && note("You can still enter the workspace."),
    problem && h("p", { class: "warning" }, problem),
    leftOut && [h("strong", {}, "Left out of devcontainer.json"), bullets(leftOut)],
    output !== undefined && outputPane(output)));
}
