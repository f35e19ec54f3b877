// This module has the dialogs that rebuild and delete a workload.

import { get, request, waitForOperation } from "./api.js";
import { h } from "./dom.js";
import { bullets, checkbox, dialog, field, notify } from "./widgets.js";
import { agentPath, workspacePath } from "./workload.js";

/**
 * @param {Workload} w
 * @param {() => void} refresh
 */
export function confirmRebuild(w, refresh) {
  dialog(`Rebuild ${w.name}?`, [
    h("p", {}, "It gets a new container, with the latest changes of its template and its devcontainer.json. Its volumes stay. " +
      "Running programs end, and files outside its volumes are lost."),
  ], [h("button", { class: "primary" }, "Rebuild")], async () => {
    await request("POST", agentPath(w, "rebuild"));
    notify(`${w.name} is being rebuilt.`);
    refresh();
  });
}

/** @param {Workload} w */
export async function confirmDeletion(w) {
  // The volumes are deleted after the RDEAgent, when only their owner identifies them.
  const query = w.mine ? undefined : { owner: w.owner };
  /** @type {Page<string> | Error} */
  const listed = await get(agentPath(w, "volumes"), query).catch((error) => error);
  const kept = listed instanceof Error ? [] : listed.value;
  const files = listed instanceof Error ? `Its volumes stay, unless their reclaimPolicy is Delete. They cannot be listed now: ${listed.message}` :
    kept.length > 0 ? "So do its files, except on these volumes, which stay:" : "So do all its files.";
  const name = h("input", { name: "confirm", required: true, autofocus: true, autocomplete: "off", spellcheck: "false" });
  const volumes = h("input", { name: "volumes", type: "checkbox" });
  let deleted = false;
  dialog(`Delete ${w.name}?`, [
    h("p", {}, "Its addresses, shares and history go with it.", (w.pod || kept.length > 0) && ` ${files}`),
    kept.length > 0 && [bullets(kept), checkbox("Delete these volumes too, with all their files", volumes)],
    field(`Type ${w.name} to confirm`, name),
  ], [h("button", { class: "primary danger" }, "Delete")], async () => {
    if (name.value !== w.name) throw new Error(`That is not its name, which is ${w.name}.`);
    const here = location.hash;
    const withVolumes = volumes.checked;
    if (!deleted) await waitForOperation(await request("DELETE", workspacePath(w) || agentPath(w)));
    deleted = true;
    if (withVolumes) {
      await request("DELETE", agentPath(w, "volumes"), { query }).catch((/** @type {Error} */ error) => {
        throw new Error(`${w.name} is deleted, but its volumes are not: ${error.message}`);
      });
    }
    notify(`${w.name} is deleted${withVolumes ? ", with its volumes" : kept.length > 0 ? ", and its volumes stay" : ""}.`);
    if (location.hash === here) location.hash = w.mine ? "#/" : "#/all";
  });
}
