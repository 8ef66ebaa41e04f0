import { Liquid, type Template as Parsed } from 'liquidjs';

const MAX_OUTPUT = 1_000_000;
const MAX_PARSED = 500;
/** The first four read other templates. The rest print without passing through the escape. */
const REFUSED_TAGS = ['include', 'render', 'layout', 'block', 'echo', 'cycle'];

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&#39;' };

export function escapeHtml(text: string): string {
  return text.replace(/[&<>"']/g, (character) => ENTITIES[character] ?? character);
}

/** Renders Liquid in which the template's own text is markup, and whatever it prints passes through `escape`. */
export class Renderer {
  readonly #liquid: Liquid;
  readonly #parsed = new Map<string, Parsed[]>();

  constructor(escapeText?: (text: string) => string) {
    const printed = (value: unknown) => [value ?? ''].flat(Number.POSITIVE_INFINITY).join('');
    const escaped = (value: unknown) => (escapeText ?? String)(printed(value));
    this.#liquid = new Liquid({
      templates: {},
      strictFilters: true,
      strictVariables: true,
      lenientIf: true,
      ownPropertyOnly: true,
      timezoneOffset: 0,
      renderLimit: 1000,
      memoryLimit: 10 * MAX_OUTPUT,
      outputEscape: escaped,
    });
    for (const tag of REFUSED_TAGS) delete this.#liquid.tags[tag];
    if (escapeText !== escapeHtml) return;
    // These give HTML, which must not be escaped a second time.
    this.#liquid.registerFilter('escape', { raw: true, handler: escaped });
    this.#liquid.registerFilter('newline_to_br', {
      raw: true,
      handler: (value) => escaped(value).replace(/\r?\n/g, '<br />\n'),
    });
  }

  parse(source: string): Parsed[] {
    const parsed = this.#parsed.get(source) ?? this.#liquid.parse(source);
    if (this.#parsed.size >= MAX_PARSED) this.#parsed.clear();
    this.#parsed.set(source, parsed);
    return parsed;
  }

  render(source: string, variables: object): string {
    const text: string = this.#liquid.renderSync(this.parse(source), variables);
    if (text.length > MAX_OUTPUT) throw new Error('it gives more than a million characters');
    return text;
  }
}

export const plainRenderer = new Renderer();
export const htmlRenderer = new Renderer(escapeHtml);

export function faultOf(error: unknown): string {
  return String(error instanceof Error ? error.message : error).slice(0, 300);
}

export function syntaxFault(source: string): string | undefined {
  try {
    plainRenderer.parse(source);
    return undefined;
  } catch (error) {
    return faultOf(error);
  }
}
