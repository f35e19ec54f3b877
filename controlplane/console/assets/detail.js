// This module has the page for one workload.

import { get, getAll, provider, request } from "./api.js";
import { chart, periods } from "./chart.js";
import { h } from "./dom.js";
import { editorLinks } from "./editors.js";
import { confirmDeletion, confirmRebuild } from "./lifecycle.js";
import { autoRefresh } from "./live.js";
import { isUnderWay, loadOutput, setupSection } from "./setup.js";
import { accessLabels, addPort, share } from "./sharing.js";
import { timeOfDay } from "./time.js";
import { badge, command, empty, heading, icon, note, notify, section, table } from "./widgets.js";
import { agentPath, idleSummary, isSSH, phaseBadge, powerButton, qualifiedName, serviceOf, sleepButton, sshCommand } from "./workload.js";

/** @type {Record<string, string>} */
const serviceProblems = {
  NotListening: "Nothing listens", PortNotAllowed: "Its agent does not allow this port", NeedsSSHFlag: "Its agent runs without --ssh",
  AgentTooOld: "Its agent is too old for UDP",
};

/** @param {WorkloadService} s */
function serviceProblem(s) {
  return s.protocol === "SSH" && s.state === "NotListening" ? "Not ready" : serviceProblems[s.state ?? ""];
}

/**
 * @param {import("./live.js").PageContext} context
 * @param {string} namespace
 * @param {string} rdeAgent
 */
export function workloadPage(context, namespace, rdeAgent) {
  let period = periods[1];
  let agentCommand = "";
  /** @type {string | undefined} */
  let output;
  let outputIsStale = false;

  async function load() {
    /** @type {Workload[]} */
    const matches = await getAll(`${provider}/workloads`, { name: rdeAgent, search: namespace });
    const w = matches.find((other) => other.namespace === namespace && other.rdeAgent === rdeAgent);
    /** @type {UseHistory | undefined} */
    const history = w && (w.mine || context.me.admin) ? await get(agentPath(w, "history")) : undefined;
    // The output is read once more after the setup has ended, and then stays on the page.
    if (w && (outputIsStale || isUnderWay(w) || (w.setup?.state === "Failed" && output === undefined))) {
      outputIsStale = isUnderWay(w);
      output = await loadOutput(w);
    }
    return { w, history };
  }

  /** @param {Workload} w */
  function agentInstructions(w) {
    async function createToken() {
      const answer = await (await request("POST", agentPath(w, "createToken"))).json();
      agentCommand = answer.command + (w.services.some((s) => s.protocol === "SSH") ? " --ssh" : "");
      refresh();
    }
    return section("Start its agent", null, h("div", { class: "card advice" },
      h("p", {}, "Warren does not run this workload. Its agent runs on the machine that has its services."),
      agentCommand && [
        command(agentCommand),
        note("The token is shown only this once. With -- COMMAND at the end, the agent runs that command, and can put it to sleep."),
        w.services.some((s) => s.protocol === "SSH") &&
          note("With --ssh, the owner and the server's administrators get a shell as the user who runs the agent."),
        w.team && w.services.some((s) => isSSH(s) && s.protocol === "TCP") &&
          note('For warren ssh to log in with no key set up by hand, add --authorized-keys "$HOME/.ssh/authorized_keys".'),
      ],
      !agentCommand && (w.team || context.me.admin ?
        h("button", { onclick: () => createToken().catch(notify) }, "Show the command, with a new token") :
        note("An administrator can give you the command."))));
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
    const about = [w.owner, w.repo && [w.repo, w.ref].filter(Boolean).join(" at "), w.template && `template ${w.template}`, `namespace ${namespace}`].filter(Boolean).join(" · ");
    return [
      back,
      heading(w.name, about, canManage && [
        sleepButton(w, refresh),
        powerButton(w, w.phase === "Suspended" ? "start" : "stop", refresh),
        w.pod && w.phase !== "Suspended" && h("button", { "data-key": "rebuild", onclick: () => confirmRebuild(w, refresh) }, icon("rebuild"), "Rebuild"),
        (w.team || context.me.admin) && h("button", { class: "danger", "data-key": "delete", onclick: () => confirmDeletion(w).catch(notify) }, icon("trash"), "Delete"),
      ]),
      h("div", { class: "card status", "data-key": "status" }, phaseBadge(w.phase), w.reason === "Frozen" && badge("Frozen", "info"), h("p", {}, explanation(w))),
      w.outdated && h("div", { class: "card status", "data-key": "outdated" }, badge("Out of date", "busy"), h("p", {}, w.outdated)),
      setupSection(w, output, () => {
        outputIsStale = true;
        refresh();
      }),
      editorLinks(w),
      canManage && !w.pod && (w.phase === "Pending" || w.phase === "Offline") && agentInstructions(w),
      services(w, refresh),
      foundPorts(w, refresh),
      history && activity(history),
    ];
  }, 1000);
}

/** @param {Workload} w */
function explanation(w) {
  if (w.sleepsAt) return `${idleSummary(w.sleepsAt)} (at ${timeOfDay(w.sleepsAt)}) unless it is used.`;
  if (w.reason === "Suspended") return "It is stopped, and no connection wakes it. It keeps its addresses.";
  return w.message ?? "You see the services that you may reach.";
}

/**
 * @param {Workload} w
 * @param {WorkloadService} s
 */
function address(w, s) {
  if (s.url) return h("a", { href: s.url, target: "_blank", rel: "noopener noreferrer" }, s.url.replace(/^https?:\/\//, ""), icon("open"));
  if (s.protocol !== "TCP" && s.protocol !== "UDP") return isSSH(s) && command(`warren ssh ${qualifiedName(w)}${s.name === "ssh" ? "" : `/${s.name}`}`);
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
      [h("strong", {}, s.name), note([s.port ? `${s.protocol} ${s.port}` : s.protocol, serviceProblem(s)].filter(Boolean).join(" · "))],
      address(w, s),
      h("div", { class: "actions" },
        s.access === "owner" && s.sharedWith ? badge("Shared", "info") : badge(accessLabels[s.access], s.access === "owner" ? "plain" : "busy"),
        s.sharedWith?.map((name) => h("span", { class: "chip" }, name))),
      w.team && h("button", { "aria-label": `Share ${s.name}`, onclick: () => share(w, s, refresh).catch(notify) }, "Share"),
    ],
  }))));
}

/**
 * @param {Workload} w
 * @param {() => void} refresh
 */
function foundPorts(w, refresh) {
  return w.ports && section("Ports", note("Programs in the workspace listen on these."), table(["Port", "Address", "Access", ""], w.ports.map((p) => {
    const s = serviceOf(p);
    return {
      key: s.name,
      cells: [
        [h("strong", {}, String(p.port)), note(p.label)], address(w, s), badge(accessLabels.owner, "plain"),
        w.team && h("button", { "aria-label": `Share ${s.name}`, onclick: () => share(w, s, refresh).catch(notify) }, "Share"),
      ],
    };
  })));
}
