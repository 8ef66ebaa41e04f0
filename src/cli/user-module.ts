import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Client } from '../client/client.ts';
import { invalid } from '../model/errors.ts';

export type UserModule = (client: Client) => Promise<unknown>;

/** Imports a JavaScript or TypeScript file, and gives the function that is its default export. */
export async function loadModule(path: string): Promise<UserModule> {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) {
    throw invalid(`There is no file ${resolve(path)}. Give the path of a JavaScript or TypeScript module.`);
  }
  if (/\.[cm]?tsx?$/.test(path)) {
    (await import('tsx/esm/api')).register();
    (await import('tsx/cjs/api')).register();
  }
  const exported = (await import(pathToFileURL(path).href)).default;
  // Compiled to CommonJS, a default export lies one level down.
  const start = exported?.default ?? exported;
  if (typeof start !== 'function') {
    throw invalid(`${path} must have a function as its default export: export default async (client) => { … }`);
  }
  return async (client) => start(client);
}
