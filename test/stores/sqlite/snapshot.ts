import { readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import Database from 'better-sqlite3';

export const extension = 'sqlite.gz';

const fileOf = ({ url }, namespace) => url.slice('sqlite:'.length).replace('{namespace}', namespace);

export async function save(server, namespace, file) {
  const database = new Database(fileOf(server, namespace));
  writeFileSync(file, gzipSync(database.exec('VACUUM').serialize()));
  database.close();
}

export async function restore(server, namespace, file) {
  writeFileSync(fileOf(server, namespace), gunzipSync(readFileSync(file)));
}
