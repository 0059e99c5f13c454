// Sphinx's search reads these weights. A page that explains a word comes before a function that has it in its name.
var Scorer = {
  title: 15, partialTitle: 7, term: 5, partialTerm: 2,
  objNameMatch: 1, objPartialMatch: 0, objPrio: {}, objPrioDefault: 0,
  score: ([page, , , , score]) => (/^manual\/(api|CHANGELOG)$/.test(page) ? score / 100 : score),
};
