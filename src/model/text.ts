import { fits } from './json.ts';

/** Foreign text made fit for any store: no NUL, no lone surrogate, and at most `maxBytes` as JSON. */
export function storable(text: string, maxBytes: number): string {
  for (let length = maxBytes; ; length = Math.floor(length * 0.8)) {
    const cut = text.length > length ? `${text.slice(0, length)}…` : text;
    const clean = cut.toWellFormed().replaceAll('\0', '\uFFFD');
    if (fits(JSON.stringify(clean), maxBytes)) return clean;
  }
}

/** At most `most` characters, ending in an ellipsis if any were dropped. */
export function clipped(text: string, most: number): string;
export function clipped(text: string | undefined, most: number): string | undefined;
export function clipped(text: string | undefined, most: number): string | undefined {
  return text && text.length > most ? `${text.slice(0, most - 1).replace(/[\uD800-\uDBFF]$/, '')}…` : text;
}
