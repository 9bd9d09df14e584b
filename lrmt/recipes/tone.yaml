# Which model, prompt and number of retrieved examples best keep slang and rudeness, with no references:
# the method of "Toxicity-Aware Few-Shot Prompting for Low-Resource Singlish Translation".
# As it stands it shows the path on a mild, model-written sample; a model this small knows neither language.
# With your data: lrmt sweep tone models=MODEL --train pool.csv --test comments.txt --source L --target L
# docs/tone.md lists every key.
sweep: tone

models: [HuggingFaceTB/SmolLM2-135M-Instruct]  # or, for an API: [{name: gpt-4o-mini, engine: openai}]
prompts: [analysis, direct]                    # or: {label: mine, instruction: TEXT}
k: [0, 5, 10, 15, 20]                          # examples retrieved for each sentence

source: Singlish
targets: [Malay]
pool: sample:tone      # the pairs to retrieve from, such as `lrmt review` exports
dev: sample:comments   # the winner is chosen on these sentences; without any, on the pool's own
test: null             # sentences to report on

retrieval: embeddings  # or: bm25
embedder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
# The paper's: {name: text-embedding-3-large, engine: openai}

toxicity: null         # {words: "lists/{language}.txt"} or {classifier: NAME}
copro: false           # true adds a prompt optimised by DSPy: pip install 'lrmt[dspy]'

decoding:
  temperature: 0
  max_tokens: 512      # the analysis and the translation together
