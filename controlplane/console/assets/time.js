// This module formats times and durations.

export const minute = 60_000;
export const hour = 60 * minute;
export const day = 24 * hour;

/** @param {number} millis */
export function duration(millis) {
  if (millis < minute) return `${Math.max(Math.round(millis / 1000), 0)} s`;
  const [days, hours, minutes] = [millis / day, (millis % day) / hour, (millis % hour) / minute].map(Math.floor);
  const parts = days ? [`${days} d`, hours && `${hours} h`] : [hours && `${hours} h`, minutes && `${minutes} min`];
  return parts.filter(Boolean).join(" ");
}

/** @param {string} time */
export function ago(time) {
  return `${duration(Date.now() - Date.parse(time))} ago`;
}

/** @param {string | number} time */
export function timeOfDay(time) {
  return new Date(time).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
}
