// @ts-check
/**
 * @typedef {{time: string, event: string, effects?: string[], cut?: boolean} & Partial<Record<'verdict' | 'outcome' |
 *   'rule' | 'layer' | 'agent' | 'session' | 'subagent_type' | 'project' | 'cwd' | 'tool' | 'call' | 'detail', string>>} Row
 * @typedef {{rule: string, denied: number, asked: number, approved: number, declined: number, last: string}} Rule
 * @typedef {{first: string, last: string, decisions: number, rules: Rule[], never_fired: string[],
 *   always_approved: string[]} & Record<'verdicts' | 'outcomes' | 'errors', Record<string, number>>} Stats
 */
const PAGE = 200;
const BARS = 96;
const HOUR = 3600e3;
const VERDICTS = ['pass', 'ask', 'deny'];

/** @param {string} id */
const byId = id => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @type {{stats: Stats, hours: Record<string, number[]>, records: Row[], omitted: number}} */
const { stats, hours, records, omitted } = JSON.parse(byId('data').textContent ?? '');

/** Control and direction characters are shown, so that a call cannot look like another. @param {string} text */
const visible = text => text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, c => `\\u{${c.codePointAt(0)?.toString(16)}}`);
/** @param {string | number} time */
const local = time => new Date(time).toLocaleString([], { dateStyle: 'medium', timeStyle: 'medium' });
/** @param {number} number @param {string} noun */
const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? '' : 's'}`;

/** @param {string} tag @param {string} className @param {...(Node | string)} children */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.map(child => (typeof child === 'string' ? visible(child) : child)));
  return node;
}

/** @param {string[]} headings @param {HTMLElement[]} rows */
const table = (headings, rows) =>
  element('table', '', element('tr', '', ...headings.map(heading => element('th', '', heading))), ...rows);

/** Adds items to `parent` a page at a time.
 * @template T @param {HTMLElement} parent @param {T[]} items @param {(item: T, index: number) => HTMLElement} render */
function paged(parent, items, render, from = 0) {
  parent.append(...items.slice(from, from + PAGE).map((item, index) => render(item, from + index)));
  if (from + PAGE >= items.length) return;
  const more = parent.appendChild(element('button', '', 'Show more'));
  more.onclick = () => (more.remove(), paged(parent, items, render, from + PAGE));
}

function showTotals() {
  byId('period').textContent = stats.first ? `${local(stats.first)} to ${local(stats.last)}` : 'Nothing is on record yet.';
  /** @type {[string, number | undefined, string][]} */
  const figures = [
    ['calls judged', stats.decisions, ''],
    ['denied', stats.verdicts.deny, 'deny'],
    ['asked', stats.verdicts.ask, 'ask'],
    ['ran unguarded', stats.outcomes.unguarded, 'deny'],
    ['guard errors', Object.values(stats.errors).reduce((a, b) => a + b, 0), 'deny'],
  ];
  for (const [name, value = 0, tone] of figures) {
    byId('totals').append(element('div', '', element('b', value ? tone : '', value.toLocaleString()), name));
  }
}

function showTimeline() {
  const times = Object.keys(hours).map(hour => Date.parse(`${hour}:00:00Z`));
  if (!times.length) return;
  const length = Math.max(times[times.length - 1] - times[0] + HOUR, 24 * HOUR);
  const start = times[times.length - 1] + HOUR - length;
  const step = Math.ceil(length / HOUR / BARS) * HOUR;
  const bars = Array.from({ length: Math.ceil(length / step) }, () => [0, 0, 0]);
  Object.values(hours).forEach((counts, i) => counts.forEach((n, v) => (bars[Math.floor((times[i] - start) / step)][v] += n)));
  const tallest = Math.max(...bars.map(([pass, ask, deny]) => pass + ask + deny));
  bars.forEach((counts, index) => {
    const bar = byId('timeline').appendChild(element('div', ''));
    bar.title = `${local(start + index * step)}: ${counts.map((n, v) => `${n} ${VERDICTS[v]}`).join(', ')}`;
    counts.forEach((n, v) => {
      if (n) bar.appendChild(element('span', VERDICTS[v])).style.height = `max(2px, ${(100 * n) / tallest}%)`;
    });
  });
  const legend = element('span', '', ...VERDICTS.map(verdict => element('span', verdict, ` ■ ${verdict} `)));
  byId('axis').append(element('span', '', local(start)), legend, element('span', '', local(start + length)));
}

function showRules() {
  const rows = stats.rules.map(({ rule, denied, asked, approved, declined, last }) => {
    const habit = element('span', 'quiet', stats.always_approved.includes(rule) ? ' (always approved)' : '');
    const numbers = [denied, asked, approved, declined].map(n => element('td', n ? '' : 'quiet', n.toLocaleString()));
    return element('tr', '', element('td', 'wide', rule, habit), ...numbers, element('td', 'quiet', local(last)));
  });
  byId('rules').append(rows.length ? table(['Rule', 'Denied', 'Asked', 'Approved', 'Declined', 'Last'], rows) : 'No rule has fired.');
  if (!stats.never_fired.length) return;
  const summary = element('summary', '', `${count(stats.never_fired.length, 'rule')} never fired`);
  byId('rules').append(element('details', '', summary, element('p', 'quiet', stats.never_fired.join(', '))));
}

/** @param {Row} row */
function callRow(row) {
  const call = element('code', '', (row.call ?? row.detail ?? '') + (row.cut ? ' …' : ''));
  call.title = visible((row.effects ?? []).join('\n'));
  return element('tr', '',
    element('td', 'quiet', new Date(row.time).toLocaleTimeString()),
    element('td', row.event === 'error' ? 'deny' : row.verdict ?? 'quiet', row.verdict ?? row.event),
    element('td', row.outcome === 'unguarded' ? 'deny' : '', row.outcome ?? ''),
    element('td', 'quiet', [row.subagent_type, row.tool ?? row.layer].filter(Boolean).join(' › ')),
    element('td', 'wide', call),
    element('td', '', row.rule ?? ''));
}

/** @param {Row[]} rows @param {boolean} open */
function session(rows, open) {
  const [{ time, agent = 'hardrail', session = '', project, cwd = '' }] = rows;
  const tallies = [['deny', 'denied'], ['ask', 'asked']].flatMap(([verdict, word]) => {
    const number = rows.filter(row => row.verdict === verdict).length;
    return number ? [element('span', verdict, `${number} ${word}`)] : [];
  });
  const labels = [local(time), project ?? cwd, session.slice(0, 8), count(rows.length, 'record')];
  const summary = element('summary', '', element('b', '', agent), ...labels.map(text => element('span', 'quiet', text)), ...tallies);
  const details = /** @type {HTMLDetailsElement} */ (element('details', '', summary));
  const fill = () => {
    if (details.children.length > 1) return;
    paged(details.appendChild(table(['Time', 'Verdict', 'Outcome', 'Tool', 'Call', 'Rule'], [])), rows, callRow);
  };
  details.ontoggle = fill;
  details.open = open;
  if (open) fill();
  return details;
}

const haystacks = records.map(row => Object.values(row).join('\n').toLowerCase());

function showSessions() {
  const words = byId('search').value.toLowerCase().split(/\s+/).filter(Boolean);
  /** @param {Row} row */
  const hidden = row => byId('notable').checked && row.verdict === 'pass' && row.outcome !== 'unguarded';
  const found = records.filter((row, i) => !hidden(row) && words.every(word => haystacks[i].includes(word)));
  const sessions = [...Map.groupBy(found, row => `${row.agent} ${row.session}`).values()].reverse();
  const rest = omitted ? ` ${count(omitted, 'older record')} not listed: narrow the report with --since and --until.` : '';
  byId('found').textContent = `${count(found.length, 'record')} in ${count(sessions.length, 'session')}.${rest}`;
  byId('sessions').replaceChildren();
  paged(byId('sessions'), sessions, (rows, index) => session(rows, index < (words.length ? 10 : 1)));
}

showTotals();
showTimeline();
showRules();
showSessions();
byId('search').oninput = byId('notable').onchange = showSessions;
