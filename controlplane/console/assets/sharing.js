// The dialogs that change a workspace's services.

import { finish, get, pathOf, request } from "./api.js";
import { h } from "./dom.js";
import { dialog, field, notify } from "./widgets.js";
import { workspacePath } from "./workload.js";

/** What a template's maxAccess can be, from the narrowest. */
const widths = ["owner", "shared", "authenticated", "public"];

/** @type {Record<string, string>} */
export const audiences = { owner: "Private", authenticated: "Anyone signed in", public: "Public" };

/**
 * Reads a workspace, and returns it with its template's limit and a way to change it.
 * @param {Workload} w
 * @param {() => void} refresh
 */
async function edit(w, refresh) {
  /** @type {[Resource<Workspace>, Resource<Template>]} */
  const [workspace, template] = await Promise.all([get(workspacePath(w)), get(pathOf(w.team ?? "", w.namespace, "templates", w.template ?? ""))]);
  return {
    wishes: new Map(Object.entries(workspace.properties.services ?? {})),
    widest: widths.indexOf(template.properties.sharing?.maxAccess ?? "shared"),
    /**
     * @param {string} name
     * @param {object | null} wish
     */
    async save(name, wish) {
      const body = { properties: { services: { [name]: wish } } };
      // The condition keeps a share that was taken back meanwhile from returning.
      await finish(await request("PATCH", workspacePath(w), { body, headers: { "If-Match": workspace.etag } }));
      refresh();
    },
  };
}

/**
 * @param {Workload} w
 * @param {WorkloadService} service
 * @param {() => void} refresh
 */
export async function share(w, service, refresh) {
  const { wishes, widest, save } = await edit(w, refresh);
  const wish = wishes.get(service.name);
  const allowed = Object.keys(audiences).filter((a) => a === service.access || widths.indexOf(a) <= widest);
  const access = h("select", { name: "access" }, allowed.map((a) => h("option", { value: a, selected: a === service.access }, audiences[a])));
  const people = h("textarea", { name: "sharedWith", rows: 3, spellcheck: "false", autofocus: true, placeholder: "bob@example.com\ngroup:design" }, wish?.sharedWith?.join("\n"));
  // A wish that the template does not allow now would hold again if it did.
  const wished = wish?.access ?? service.access;
  const shared = service.access !== "owner" || wished !== "owner" || wish?.sharedWith?.length;
  dialog(`Share ${service.name}`, [
    field("Access", access, widest < widths.length - 1 ? "The template limits how widely it can be shared." : ""),
    field("People and groups", people, "One on each line. They get in while it is private, and can do there all that you can."),
  ], [
    h("button", { class: "primary" }, "Save"),
    shared ? h("button", { value: "unshare" }, "Stop sharing") : null,
    wish?.port ? h("button", { value: "remove", class: "danger" }, "Remove port") : null,
  ], async (choice) => {
    const sharedWith = choice ? [] : people.value.split("\n").map((line) => line.trim()).filter(Boolean);
    const wanted = choice ? "owner" : access.value;
    await save(service.name, choice === "remove" ? null : {
      access: wanted === service.access && wanted === wished ? undefined : wanted, sharedWith: sharedWith.length > 0 ? sharedWith : null,
    });
    notify(`${service.name} is ${choice === "remove" ? "removed" : "saved"}.`);
  });
}

/**
 * @param {Workload} w
 * @param {() => void} refresh
 */
export async function addPort(w, refresh) {
  const { save } = await edit(w, refresh);
  const name = h("input", { name: "name", required: true, maxlength: 63, autocomplete: "off", placeholder: "preview" });
  const port = h("input", { name: "port", required: true, type: "number", min: 1, max: 65535, placeholder: "5173" });
  const protocol = h("select", { name: "protocol" }, h("option", {}, "HTTP"), h("option", {}, "TCP"));
  dialog("Add a port", [
    field("Name", name, "Lower-case letters, digits and hyphens. It becomes part of the address."),
    field("Port", port, "Where it listens in the workspace. It is private until you share it."),
    field("Protocol", protocol),
  ], [h("button", { class: "primary" }, "Add")], async () => {
    if (w.services.some((s) => s.name === name.value)) throw new Error(`There is a service named ${name.value} already.`);
    // The name may be that of a service that was shared before its template dropped it.
    await save(name.value, { port: port.valueAsNumber, protocol: protocol.value, access: null, sharedWith: null, rewriteHost: null });
    notify(`${name.value} is added.`);
  });
}
