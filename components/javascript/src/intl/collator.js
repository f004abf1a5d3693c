// `Intl.Collator` and `localeCompare`, in the default order of Unicode's collation for Latin, Greek and Cyrillic text.
// The engine's own compares code points, which puts "Z" before "a".

/** Languages that keep the default order. Spanish differs only in `ñ`. */
const LANGUAGES = /^(en|de|fr|it|pt|nl|es|ru)(-|$)/i;
const PUNCTUATION = "\t\n\v\f\r _-–—,;:!¡?¿.…'‘’\"“”«»()[]{}§¶@*/\\&#%`^°©®+±÷×<=>|~¢$£¥€";
const EXPANSIONS = { ß: "ss\u0360", æ: "ae\u0360", œ: "oe\u0360", ø: "o\u0338", ł: "l\u0335", đ: "d\u0335" };
/** Acute, grave, breve, circumflex, caron, ring, diaeresis, double acute, tilde and dot. */
const ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307";
const [SYMBOLS, DIGITS, LETTERS] = [0x100, 0x200000, 0x300000];
const LEVELS = { base: [0], accent: [0, 1], case: [0, 2], variant: [0, 1, 2] };
const MAX_KEYS_KEPT = 50000;

export class Collator {
  #options;
  #keys = new Map();

  constructor(locales, options) {
    const locale = String([locales ?? []].flat()[0] ?? "en-US");
    if (!LANGUAGES.test(locale))
      throw new RangeError(
        `the sandbox cannot sort by the rules of ${locale}; leave out the locale, or compare with < and >`,
      );
    this.#options = {
      locale,
      sensitivity: "variant",
      numeric: locale.includes("-kn"),
      caseFirst: "false",
      ignorePunctuation: false,
    };
    Object.entries(options ?? {}).forEach(
      ([name, value]) => value !== undefined && (this.#options[name] = value),
    );
    const levels = LEVELS[this.#options.sensitivity];
    this.compare = (a, b) => {
      const [ours, theirs] = [this.#keyOf(String(a)), this.#keyOf(String(b))];
      for (const level of levels) {
        const order = compareLists(ours[level], theirs[level]);
        if (order) return order;
      }
      return 0;
    };
  }

  resolvedOptions() {
    return { ...this.#options };
  }

  #keyOf(text) {
    if (this.#keys.size > MAX_KEYS_KEPT) this.#keys.clear();
    if (!this.#keys.has(text)) this.#keys.set(text, sortKey(text, this.#options));
    return this.#keys.get(text);
  }
}

/** The weights of the letters, of the accents, and of the cases. */
function sortKey(text, { locale, numeric, caseFirst, ignorePunctuation }) {
  const [letters, accents, cases] = [[], [], []];
  const plain = ignorePunctuation ? text.replace(/[\p{P}\s]/gu, "") : text;
  for (const unit of plain.normalize("NFKD").match(numeric ? /\d+|[^]/gu : /[^]/gu) ?? []) {
    if (numeric && /\d/.test(unit)) {
      const digits = unit.replace(/^0+(?=.)/, "");
      letters.push(DIGITS + digits.length, ...digits);
      continue;
    }
    const lower = unit.toLowerCase();
    for (const character of EXPANSIONS[lower] ?? lower) {
      if (character === "\u0303" && locale.startsWith("es") && letters.at(-1) === weightOf("n"))
        letters[letters.length - 1] += 0.5;
      else if (/\p{M}/u.test(character))
        accents.push(ACCENTS.indexOf(character) + 1 || character.codePointAt(0));
      else {
        letters.push(weightOf(character));
        accents.push(0);
        cases.push(Number((lower !== unit) !== (caseFirst === "upper")));
      }
    }
  }
  return [letters, accents, cases];
}

function weightOf(character) {
  const block = /\p{L}/u.test(character) ? LETTERS : /\p{N}/u.test(character) ? DIGITS : SYMBOLS;
  return PUNCTUATION.indexOf(character) + 1 || block + character.codePointAt(0);
}

function compareLists(a, b) {
  for (let index = 0; index < a.length && index < b.length; index++) {
    if (a[index] !== b[index]) return a[index] < b[index] ? -1 : 1;
  }
  return Math.sign(a.length - b.length);
}

const collators = new Map();

export function localeCompare(other, locales, options) {
  const key = locales === undefined && options === undefined ? "" : JSON.stringify([locales, options]);
  if (!collators.has(key)) collators.set(key, new Collator(locales, options));
  return collators.get(key).compare(this, other);
}
