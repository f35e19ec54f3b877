// This module has the page for one workload.

import { get, getAll, provider, request, waitForOperation } from "./api.js";
import { chart, periods } from "./chart.js";
import { h } from "./dom.js";
import { autoRefresh } from "./live.js";
import { accessLabels, addPort, share } from "./sharing.js";
import { timeOfDay } from "./time.js";
import { badge, command, dialog, empty, field, heading, icon, note, notify, section, table } from "./widgets.js";
import { agentPath, isSSH, phaseBadge, powerButton, qualifiedName, sleepButton, sshCommand, summary, workspacePath } from "./workload.js";

/** @type {Record<string, string>} */
const serviceProblems = { NotListening: "Nothing listens", PortNotAllowed: "Its agent does not allow this port" };

/**
 * @param {import("./live.js").PageContext} context
 * @param {string} namespace
 * @param {string} rdeAgent
 */
export function workloadPage(context, namespace, rdeAgent) {
  let period = periods[1];
  let agentToken = "";

  async function load() {
    /** @type {Workload[]} */
    const matches = await getAll(`${provider}/workloads`, { name: rdeAgent, search: namespace });
    const w = matches.find((other) => other.namespace === namespace && other.rdeAgent === rdeAgent);
    /** @type {UseHistory | undefined} */
    const history = w && (w.mine || context.me.admin) ? await get(agentPath(w, "history")) : undefined;
    return { w, history };
  }

  /** @param {Workload} w */
  function agentInstructions(w) {
    const name = (w.mine ? w.name : w.rdeAgent) + (namespace === "default" ? "" : ` -n ${namespace}`);
    async function createToken() {
      agentToken = (await (await request("POST", agentPath(w, "createToken"))).json()).token;
      refresh();
    }
    return section("Start its agent", null, h("div", { class: "card advice" },
      h("p", {}, "This workload has no pod. Run this on the machine that has its services:"),
      command(`WARREN_TOKEN=${agentToken || `$(warren token agent ${name})`} warren-agent --server ${location.origin}`),
      note(agentToken ? "The token is shown only this once." : "With -- COMMAND at the end, the agent runs that command, and can put it to sleep."),
      w.team && w.services.some(isSSH) && note('For warren ssh to log in with no key set up by hand, add --authorized-keys "$HOME/.ssh/authorized_keys".'),
      !agentToken && (w.team || context.me.admin) && h("button", { onclick: () => createToken().catch(notify) }, "Fill in a new token")));
  }

  /** @param {UseHistory} history */
  function activity(history) {
    const choices = periods.map((p) => h("button", {
      "aria-pressed": String(p === period),
      onclick: () => {
        period = p;
        refresh();
      },
    }, p.name));
    return section("Activity", h("div", { class: "segments", role: "group", "aria-label": "Period" }, choices), chart(history, period));
  }

  /** @type {() => void} */
  const refresh = autoRefresh(context, load, ({ w, history }) => {
    const back = h("a", { class: "back", href: "#/" }, "← Workspaces");
    if (!w) return [back, heading("No such workload", ""), empty("It is not here", "It has been deleted, or it is not shared with you.")];
    const canManage = w.mine || context.me.admin;
    const about = [w.owner, w.template && `template ${w.template}`, `namespace ${namespace}`].filter(Boolean).join(" · ");
    return [
      back,
      heading(w.name, about, canManage && [
        sleepButton(w, refresh),
        powerButton(w, w.phase === "Suspended" ? "start" : "stop", refresh),
        (w.team || context.me.admin) && h("button", { class: "danger", "data-key": "delete", onclick: () => confirmDeletion(w) }, icon("trash"), "Delete"),
      ]),
      h("div", { class: "card status", "data-key": "status" }, phaseBadge(w.phase), h("p", {}, explanation(w))),
      canManage && !w.pod && (w.phase === "Pending" || w.phase === "Offline") && agentInstructions(w),
      services(w, refresh),
      history && activity(history),
    ];
  });
}

/** @param {Workload} w */
function explanation(w) {
  if (w.sleepsAt) return `${summary(w)} (at ${timeOfDay(w.sleepsAt)}) unless it is used.`;
  if (w.reason === "Suspended") return "It is stopped, and no connection wakes it. It keeps its addresses.";
  return w.message ?? "You see the services that you may reach.";
}

/**
 * @param {Workload} w
 * @param {WorkloadService} s
 */
function address(w, s) {
  if (s.url) return h("a", { href: s.url, target: "_blank", rel: "noopener noreferrer" }, s.url.replace(/^https?:\/\//, ""), icon("open"));
  if (s.protocol !== "TCP") return null;
  return [isSSH(s) ? sshCommand(w) : command(`warren forward ${qualifiedName(w)}/${s.name}`), note(s.publicPort ? `Also on the public port ${s.publicPort}` : "")];
}

/**
 * @param {Workload} w
 * @param {() => void} refresh
 */
function services(w, refresh) {
  const add = w.team && h("button", { onclick: () => addPort(w, refresh).catch(notify) }, icon("plus"), "Add a port");
  if (w.services.length === 0) return section("Services", add, empty("It has no services"));
  return section("Services", add, table(["Name", "Address", "Access", ""], w.services.map((s) => ({
    key: s.name,
    cells: [
      [h("strong", {}, s.name), note([`${s.protocol} ${s.port}`, serviceProblems[s.state ?? ""]].filter(Boolean).join(" · "))],
      address(w, s),
      h("div", { class: "actions" },
        s.access === "owner" && s.sharedWith ? badge("Shared", "info") : badge(accessLabels[s.access], s.access === "owner" ? "plain" : "busy"),
        s.sharedWith?.map((name) => h("span", { class: "chip" }, name))),
      w.team && h("button", { "aria-label": `Share ${s.name}`, onclick: () => share(w, s, refresh).catch(notify) }, "Share"),
    ],
  }))));
}

/** @param {Workload} w */
function confirmDeletion(w) {
  const name = h("input", { name: "confirm", required: true, autocomplete: "off", spellcheck: "false" });
  dialog(`Delete ${w.name}?`, [
    h("p", {}, "Its addresses, shares and history go with it. Its volumes are kept, unless their reclaimPolicy is Delete."),
    field(`Type ${w.name} to confirm`, name),
  ], [h("button", { class: "primary danger" }, "Delete")], async () => {
    if (name.value !== w.name) throw new Error(`That is not its name, which is ${w.name}.`);
    const here = location.hash;
    await waitForOperation(await request("DELETE", workspacePath(w) || agentPath(w)));
    notify(`${w.name} is deleted.`);
    if (location.hash === here) location.hash = w.mine ? "#/" : "#/all";
  });
}
