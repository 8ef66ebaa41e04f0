import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { scratchFolder } from './processes.ts';
import { findProgram } from './servers.ts';

/** A self-signed certificate for host names or addresses, as text and as files that last until the test ends. */
export function certificate(...hosts) {
  const folder = scratchFolder();
  const [keyFile, certFile] = [join(folder, 'key'), join(folder, 'cert')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -keyout key -out cert';
  const others = hosts.map((host) => `${isIP(host) ? 'IP' : 'DNS'}:${host}`);
  const names = ['-subj', `/CN=${hosts[0]}`, '-addext', `subjectAltName=${others}`];
  execFileSync(findProgram('openssl', 'openssl'), [...request.split(' '), ...names], { cwd: folder, stdio: 'ignore' });
  return { key: readFileSync(keyFile, 'utf8'), cert: readFileSync(certFile, 'utf8'), keyFile, certFile };
}
