// This module lists workloads: the user's own, and for administrators everyone's.

import { get, provider } from "./api.js";
import { h } from "./dom.js";
import { autoRefresh, Pager } from "./live.js";
import { avatar, empty, heading, icon, note, section, table } from "./widgets.js";
import { links, phaseBadge, powerButton, sleepButton, sshCommand, summary, workloadURL } from "./workload.js";

/** @import {PageContext} from "./live.js" */

const searchDelay = 150;

/**
 * @param {Record<string, string>} query
 * @returns {Promise<WorkloadList>}
 */
function listWorkloads(query) {
  return get(`${provider}/workloads`, query);
}

/**
 * @param {Workload} w
 * @param {string | undefined} detail
 */
function title(w, detail) {
  return h("div", { class: "title" }, avatar(w.name), h("div", {}, h("a", { href: workloadURL(w.namespace, w.rdeAgent) }, w.name), note(detail)));
}

/** @param {Workload} w */
function state(w) {
  return h("div", { class: "state" }, phaseBadge(w.phase), note(summary(w)));
}

/** @param {PageContext} context */
export function myWorkspaces(context) {
  const pager = new Pager();
  const create = () => h("a", { class: "button primary", href: "#/new" }, icon("plus"), "New workspace");
  context.root.append(heading("Workspaces", "They sleep while nobody uses them, and any connection wakes them.", create()));

  /** @param {Workload[]} workloads */
  const rows = (workloads) => h("div", { class: "workspaces" }, table(["Name", "State", "Open", "SSH", ""], workloads.map((w) => ({
    key: w.uid,
    cells: [
      title(w, w.mine ? w.template : w.owner), state(w), h("div", { class: "actions" }, links(w)), sshCommand(w),
      w.mine && (w.phase === "Suspended" ? powerButton(w, "start", refresh) : sleepButton(w, refresh)),
    ],
  }))));
  /** @type {() => void} */
  const refresh = autoRefresh(context, () => listWorkloads(pager.query()), (page) => {
    const [mine, shared] = [true, false].map((own) => page.value.filter((w) => w.mine === own));
    return [
      mine.length > 0 ? rows(mine) : pager.tokens.length === 0 &&
        empty("You have no workspace yet", "Make one from a repository, an image or a template. It gets addresses that never change.", create()),
      shared.length > 0 && section("Shared with me", null, rows(shared)),
      pager.controls(page, refresh),
    ];
  }, 1000);
}

/** @param {PageContext} context */
export function allWorkloads(context) {
  const pager = new Pager();
  let timer = 0;
  const search = h("input", {
    type: "search", name: "search", maxlength: 64, placeholder: "Search by name, owner, namespace or state", "aria-label": "Search",
    oninput: () => {
      clearTimeout(timer);
      pager.tokens = [];
      timer = setTimeout(refresh, searchDelay);
    },
  });
  context.root.append(heading("All workloads", "Everyone's workspaces and RDEAgents.", search));
  /** @type {() => void} */
  const refresh = autoRefresh(context, () => listWorkloads({ all: "true", search: search.value, ...pager.query() }), (page) => [
    page.total === 0 && (search.value ? empty("Nothing matches", "Each word must be part of a name, owner, namespace or state.") :
      empty("There are no workloads yet", "Users make them from templates, and administrators with warren apply.")),
    page.total > 0 && h("div", { class: "actions", "data-key": "counts" },
      Object.entries(page.phases).map(([phase, count]) => phaseBadge(phase, `${count.toLocaleString("en")} ${phase}`))),
    page.total > 0 && table(["Name", "Owner", "Namespace", "State", "Services"], page.value.map((w) => ({
      key: w.uid, cells: [title(w, w.template), w.owner, w.namespace, state(w), w.services.map((s) => s.name).join(", ")],
    }))),
    pager.controls(page, refresh),
  ], 5000);
}
