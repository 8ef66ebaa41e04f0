import { fits } from './json.ts';

/** Foreign text made fit for any store: no NUL, no lone surrogate, and at most `maxBytes` as JSON. */
export function storable(text: string, maxBytes: number): string {
  for (let length = maxBytes; ; length = Math.floor(length * 0.8)) {
    const clipped = text.length > length ? `${text.slice(0, length)}…` : text;
    const clean = clipped.toWellFormed().replaceAll('\0', '\uFFFD');
    if (fits(JSON.stringify(clean), maxBytes)) return clean;
  }
}
