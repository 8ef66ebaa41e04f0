import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';

/** The statements of a declaration file that tsc wrote: each starts at the margin. */
function statementsOf(file) {
  const text = readFileSync(file, 'utf8').replace(/^[ \t]*\/\*\*[\s\S]*?\*\/\n/gm, '');
  return text.split(/^(?=(?:export|import|declare|interface|type)\b)/m).map((statement) => statement.trim());
}

function links(file, keyword) {
  return statementsOf(file).flatMap((statement) => {
    const [, names, from] = new RegExp(`^${keyword} (?:type )?\\{([^}]*)\\} from '(\\.[^']*)'`).exec(statement) ?? [];
    return (names?.match(/\w[^,]*/g) ?? []).map((entry) => {
      const [name, alias = name] = entry
        .trim()
        .replace(/^type /, '')
        .split(' as ');
      return { name, alias, file: resolve(dirname(file), from.replace(/\.[jt]s$/, '.d.ts')) };
    });
  });
}

const DECLARES = /^(?:export )?(?:declare )?(?:abstract )?(?:interface|type|class|function|const) (\w+)/;

/** The names that an entry point exports, and the text of every declaration that they lead to. */
export function surfaceOf(entry) {
  const found = new Map();
  const visit = (file, name) => {
    if (found.has(`${name} ${file}`)) return;
    const own = statementsOf(file).filter((statement) => DECLARES.exec(statement)?.[1] === name);
    found.set(
      `${name} ${file}`,
      own.map((statement) => statement.replace(/^(export )?(declare )?/, '')),
    );
    const link = [...links(file, 'import'), ...links(file, 'export')].find(({ alias }) => alias === name);
    if (link) visit(link.file, link.name);
    // Words that only name a member, a parameter or a string lead nowhere.
    for (const word of new Set(
      own
        .join('\n')
        .replace(/'[^']*'/g, '')
        .match(/\b[A-Z]\w*\b(?!\??:)|(?<=typeof )\w+/g),
    ))
      visit(file, word);
  };
  const declared = statementsOf(entry).flatMap(
    (statement) => (statement.startsWith('export') && DECLARES.exec(statement)?.[1]) || [],
  );
  const names = [...new Set([...declared, ...links(entry, 'export').map(({ alias }) => alias)])].sort();
  for (const name of names) visit(entry, name);
  return { names, declarations: [...found.keys()].sort().flatMap((key) => found.get(key)) };
}
