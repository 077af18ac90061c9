// What a search means. Every term must match, and a number matches only the whole of a number.

const literally = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
const isNumber = (word) => /^\d+$/.test(word);

function wordTerm(word) {
  if (/^[\d:.-]+$/.test(word) && /\d[:-]/.test(word)) {
    return (event) => event.clock.includes(word) || event.text.includes(word);
  }
  const [before, after] = [/^\d/.test(word), /\d$/.test(word)];
  const pattern = RegExp(`${before ? "(?<!\\d)" : ""}${literally(word)}${after ? "(?!\\d)" : ""}`);
  return (event) => pattern.test(event.text);
}

// `task 1` or `task:1`: the events that have that subject, or that name it in their sentence.
function subjectTerm(type, name) {
  const mention = RegExp(`\\b${literally(`${type} ${name}`)}(?![\\w/-]|[.,]\\d)`);
  return (event) =>
    event.subjects.has(`${type}:${name}`) ||
    mention.test(event.text) ||
    (type === "worker" && event.stream.toLowerCase() === name);
}

function searchFor(query, events) {
  const known = new Set(report.subjects.flat().map((subject) => subject.toLowerCase()));
  const types = new Set([...known].map((subject) => subject.split(":")[0]));
  const numbers = (word) => {
    const numbered = RegExp(`\\b${literally(word)} \\d`);
    return types.has(word) || events.some((event) => numbered.test(event.text));
  };
  const words = query.toLowerCase().replaceAll('"', "").split(/\s+/).filter(Boolean);
  const terms = [];
  while (words.length) {
    const word = words.shift();
    const [, type, name] = /^([a-z]+):(.+)/.exec(word) ?? [];
    if (type && (types.has(type) || isNumber(name))) {
      terms.push(subjectTerm(type, name));
    } else if (known.has(`${word}:${words[0]}`) || (isNumber(words[0]) && numbers(word))) {
      terms.push(subjectTerm(word, words.shift()));
    } else {
      terms.push(wordTerm(word));
    }
  }
  return (event) => terms.every((matches) => matches(event));
}
