// Numbers as the page writes them.

export const UNKNOWN = "–";

const format = (options) => new Intl.NumberFormat("en", options).format;
const roundedPercent = format({ style: "percent", maximumFractionDigits: 1 });

export const whole = format({ maximumFractionDigits: 0 });
export const compact = format({ notation: "compact", maximumFractionDigits: 1 });
export const count = (number, one, many = `${one}s`) => `${whole(number)} ${number === 1 ? one : many}`;
export const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(bytes < 10 * 2 ** 20 ? 1 : 0)} MiB`;

/** With a rare class, 99.96% is not 100%, so only all and none are written as such. */
export function percent(share) {
  if (share === null) return UNKNOWN;
  if (share > 0.999 && share < 1 - 1e-9) return ">99.9%";
  return share > 0 && share < 0.001 ? "<0.1%" : roundedPercent(share);
}

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${whole(Math.max(seconds, 0) / size)} ${unit}`;
}
