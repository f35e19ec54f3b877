// These are the fields of the API's responses that the console reads. Package internal/restapi defines
// them.

interface Caller { user: string; admin: boolean }
interface Page<T> { value: T[]; nextLink?: string }
interface Counted<T> extends Page<T> { total: number }

interface Workload {
  uid: string; name: string; namespace: string; rdeAgent: string; owner: string; ownerSlug: string;
  team?: string; template?: string; mine: boolean; pod: boolean; stoppable: boolean;
  phase: string; reason?: string; message?: string; sleepsAt?: string; services: WorkloadService[];
  sshUser?: string; folder?: string; repo?: string; ref?: string; ports?: FoundPort[];
  setup?: { state: string; message?: string }; leftOut?: string[]; problem?: string; outdated?: string;
}
interface FoundPort { port: number; label?: string; url?: string }
interface WorkloadService {
  name: string; protocol: string; port: number; access: string;
  url?: string; publicPort?: number; state?: string; sharedWith?: string[];
}
interface WorkloadList extends Counted<Workload> { phases: Record<string, number> }
interface UseHistory { value: { from: string; use: string }[]; now: string }

interface Resource<T> { id: string; name: string; etag: string; tags?: Record<string, string>; properties: T }
interface Team { name: string; state: string; properties: { namespaces?: string[] } }
interface Template {
  description?: string; parameters?: Parameter[]; sharing?: { maxAccess?: string; extraPorts?: number };
  allow?: { repositories?: string[]; images?: string[] }; workload: { setup?: object };
}
interface Parameter {
  name: string; type: string; description?: string; default?: Value; enum?: Value[];
  minimum?: number; maximum?: number; maxLength?: number;
}
type Value = string | number | boolean;
interface Workspace { rdeAgent?: string; services?: Record<string, { port?: number; protocol?: string; access?: string; sharedWith?: string[] }> }
interface Operation { status: string; percentComplete: number; properties?: { message?: string }; error?: Failure }
interface Failure { message: string; details?: { target?: string; message: string }[] }

interface Installation {
  leader?: { name: string; elected: string };
  nodes: { name: string; watchingSince: string; problem?: string }[];
}
interface XDSProxy {
  name: string; kind: string; version?: string; address: string; controlPlane: string;
  connected: string; inSync: boolean; lastRejection?: { reason: string };
}
interface AnnotatedService {
  name: string; namespace: string;
  properties: { phase: string; workload?: string; idleTime?: string; lastActivity?: string; seenBy?: string; blockedMessage?: string };
}
