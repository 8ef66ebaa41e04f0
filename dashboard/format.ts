import { now } from './api.ts';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

export function number(value: number): string {
  return value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function duration(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, length]) => milliseconds >= length) ?? ['ms', 1];
  return `${number(milliseconds / size)} ${unit}`;
}

export function relative(time: string): string {
  const ahead = new Date(time).getTime() - now();
  const [unit, size] = UNITS.find(([, length]) => Math.abs(ahead) >= length) ?? [];
  if (!size) return 'just now';
  const length = `${Math.floor(Math.abs(ahead) / size)} ${unit}`;
  return ahead > 0 ? `in ${length}` : `${length} ago`;
}

export function clock(time: string): string {
  return new Date(time).toLocaleTimeString(undefined, { hourCycle: 'h23' });
}

export function moment(time: string): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' });
}

export function laneName({ tenant, key }: { tenant?: string; key?: string }): string {
  return [tenant, key].filter(Boolean).join(' / ') || 'no tenant or key';
}

export function rate(limit: { limit: number; per: number } | false | undefined): string | undefined {
  return limit ? `${number(limit.limit)} per ${duration(limit.per)}` : undefined;
}

export function sum<Item>(items: readonly Item[], of: (item: Item) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}
