// Dollars with every digit. An amount is a decimal string or a number, and sums never pass through a float.

const PLACES = 40;

function units(amount) {
  const [, whole, fraction = "", exponent = "0"] = String(amount).match(
    /^(\d+)(?:\.(\d*))?(?:e([+-]?\d+))?$/i,
  );
  const shift = PLACES - fraction.length + Number(exponent);
  const digits = BigInt(whole + fraction);
  return shift >= 0 ? digits * 10n ** BigInt(shift) : digits / 10n ** BigInt(-shift);
}

export function sum(amounts) {
  const total = amounts.reduce((sofar, amount) => sofar + units(amount), 0n);
  const digits = String(total).padStart(PLACES + 1, "0");
  return `${digits.slice(0, -PLACES)}.${digits.slice(-PLACES)}`;
}

export function usd(amount) {
  const [whole, fraction] = sum([amount]).split(".");
  return `$${whole}.${fraction.replace(/0+$/, "").padEnd(2, "0")}`;
}

/** For forecasts and a chart's scale, where more than two digits would claim too much. */
export function roughUsd(amount) {
  return usd(Number(amount).toPrecision(2));
}
