# The parameters of our recorded run. `artifact record` writes this file from the shipped params.yaml.
models:
  llama-1b: {repo: meta-llama/Llama-3.2-1B-Instruct, revision: 9213176726f574b556790deb65791e0c5aa438b6, name: 
      Llama-3.2-1B, family: llama, layers: 16, billions: 1.24, date: 02 Jul 2026, random_weights: false}
  llama-3b: {repo: meta-llama/Llama-3.2-3B-Instruct, revision: 0cb88a4f764b7a12671c53f0838cd831a0843b95, name: 
      Llama-3.2-3B, family: llama, layers: 28, billions: 3.21, date: 02 Jul 2026, random_weights: false}
  qwen-1.5b: {repo: Qwen/Qwen2.5-1.5B-Instruct, revision: 989aa7980e4cf806f80c7fef2b1adb7bc71aa306, name: 
      Qwen2.5-1.5B, family: qwen2, layers: 28, billions: 1.54, date: 02 Jul 2026, random_weights: false}
  qwen-3b: {repo: Qwen/Qwen2.5-3B-Instruct, revision: aa8e72537993ba99e69dfaafa59ed015b17504d1, name: Qwen2.5-3B, 
      family: qwen2, layers: 36, billions: 3.09, date: 02 Jul 2026, random_weights: false}
  qwen-7b: {repo: Qwen/Qwen2.5-7B-Instruct, revision: a09a35458c702b33eeacc393d103063234e8bc28, name: Qwen2.5-7B, 
      family: qwen2, layers: 28, billions: 7.62, date: 02 Jul 2026, random_weights: false}
  llama3-8b: {repo: meta-llama/Meta-Llama-3-8B-Instruct, revision: 8afb486c1db24fe5011ec46dfbe5b5dccdb575c2, name: 
      Llama-3-8B, family: llama, layers: 32, billions: 8.03, date: 02 Jul 2026, random_weights: false}
  qwen-vl-7b: {repo: Qwen/Qwen2.5-VL-7B-Instruct, revision: cc594898137f460bfe9f0759e9844b3ce807cfb5, name: 
      Qwen2.5-VL-7B, family: qwen2_5_vl, layers: 28, billions: 8.29, date: 02 Jul 2026, random_weights: false}
  internvl-8b: {repo: OpenGVLab/InternVL3_5-8B-HF, revision: 741a7d03020411e666c6109218ab71e08151ef86, name: 
      InternVL3.5-8B, family: internvl, layers: 36, billions: 8.53, date: 02 Jul 2026, random_weights: false}
  smol-1.7b: {repo: HuggingFaceTB/SmolLM2-1.7B-Instruct, revision: 31b70e2e869a7173562077fd711b654946d38674, name: 
      SmolLM2-1.7B, family: llama, layers: 24, billions: 1.71, date: 02 Jul 2026, random_weights: false}
  smol-360m: {repo: HuggingFaceTB/SmolLM2-360M-Instruct, revision: a10cc1512eabd3dde888204e902eca88bddb4951, name: 
      SmolLM2-360M, family: llama, layers: 32, billions: 0.36, date: 02 Jul 2026, random_weights: false}
  smolvlm-256m: {repo: HuggingFaceTB/SmolVLM-256M-Instruct, revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3, name: 
      SmolVLM-256M, family: idefics3, layers: 30, billions: 0.26, date: 02 Jul 2026, random_weights: false, 
      fp32_decoder: true}
completion: "{message}\nAnswer: "
tie_window: 0.375
statistics: {resamples: 1000, confidence: 0.95, resample: prompts}
profiles:
  followup:
    label: Our follow-up on a small model, not a result of either paper
    expected: reference
    dtypes: [fp32]
    seeds: [42, 123, 456]
    fp32_seeds: null
    token_budget: 1024
    models:
      routing: []
      lists: []
      images: []
      followup: [smol-1.7b]
    routing: {every_seed: false, reasoning_tokens: 64}
    controls: {words: 3, lists: 1, mixed: 2, pairs: 2, series: 1}
    lists: {accuracy: 3, altered: 1, series: 2, grouped: 8, pairs: 1, main_pairs: 3, shifts: 2, depths: 6}
    images: {accuracy: 2, sizes: 1, crowd: 2, series: 1, grouped: 2, pairs: 2, shifts: 2, reasoning_tokens: 48}
    followup:
      wordings: {sentence: "Answer the question with just a number only.\nQuestion: How many {words} are there in the
          following sentence?\n{list}", times: 'Count the number of times "{word}" appears in this list: {list}. Respond
          only with the integer, nothing else.', tally: 'Tally the occurrences of "{word}" in this sequence: {list}. Output
          only the count as an integer.', notes: "I wrote this in my notes: {list}\nWhat is the total number of {words}?",
        copies: "Tell me how many copies of the word {word} follow.\n{list}"}
      bare: times
      words:
        fit: {cat: cats, orange: oranges, horse: horses, table: tables, river: rivers, coin: coins, lamp: lamps, 
            bird: birds, road: roads, egg: eggs, star: stars, box: boxes, chair: chairs, lemon: lemons, goat: goats, 
            key: keys}
        test: {apple: apples, dog: dogs, stone: stones, door: doors, pear: pears, cow: cows, ship: ships, flower: 
            flowers, fig: figs, bell: bells, rabbit: rabbits, shoe: shoes, cloud: clouds, bottle: bottles, tiger: 
            tigers, spoon: spoons, window: windows, grape: grapes, train: trains, duck: ducks, ring: rings, onion: 
            onions, bridge: bridges, candle: candles}
      counts:
        fit: [2, 4, 7, 9]
        test: [3, 5, 6, 8]
      fillers: [car, tree, book, pen, cup, hat, house, moon]
      padding: big
      draws: 1
      pairs: 8
      steps: 3
      leaders: 32
      kept: 0.8
      random: 2
      depths: 12
      texts: ['The train left the station late, so most of the passengers missed their connection in the city.', 'To make
          the sauce, melt some butter in a pan and stir in the flour until it turns pale gold.', 'She opened the letter
          slowly, because she already knew what her brother was going to tell her.', Plants take in water through 
          their roots and use the energy of sunlight to make sugar., The committee will meet again next week to 
          decide whether the old bridge should be repaired., 'If the program cannot find the file, it prints an error
          message and returns to the main menu.']
      subspaces:
        ranks: [1, 2, 4, 8]
        steps: 16
        learning_rate: 0.1
      repair:
        wordings: {count: 'Count the {words}: {list}', question_last: "{list}\nHow many {words} is that?", how_many: 'How
            many words are in this list? {list}', list_first: "List: {list}\nHow many times does \"{word}\" appear? Single
            integer only.", occurrences: 'Count the occurrences of {word} in this text: {list}.', quoted: 'How many times
            does "{word}" occur here: {list}?'}
        validation_wordings: {contain: 'Here is a list: {list}. How many {words} does it contain?', below: "Give the number
            of {words} in the text below.\n\n{list}"}
        sizes: [1, 4]
        enough: 0.95
        depth: 0.67
        steps: 60
        learning_rate: 0.06
        lora_learning_rate: 0.06
        longest: 15
        in_parts: "Count the {words} in each part of this list, then add up the counts.\n{list}"
        stored: {smol-1.7b: 0c0b35a9f23ac3a7ef5af8a897775039d8cd411aae03f20427166e4a564990d3}
tolerances:
  near_tie: {within: 0.25, grounds: 'On SmolLM2-1.7B, batching or precision moved digit logits by up to 0.25.'}
  r2: {within: 0.03, grounds: The routing authors' two public runs differ by up to 0.020.}
  attention: {within: 0.02, grounds: 'Those runs differ by under 0.002, and the paper rounds to 0.01.'}
  depth: {within: 0.5, grounds: The paper rounds some depths and truncates others.}
  logit: {within: 0.5, grounds: 'A judgement: four bf16 logits, each in steps of 0.125.'}
  ratio: {within: 0.1, grounds: A judgement. It is a share of the expected value.}
  probability: {within: 0.05, grounds: 'Or the published ±, if greater. The samples and part of the protocol are unpublished.'}
  accuracy: {within: 5.0, grounds: In points. The samples and part of the protocol are unpublished.}
  layer: {within: 2.0, grounds: Read from a heat map.}
  count: {within: 0.25, grounds: "A judgement: a quarter of an item, for a probe's reading. Nothing published has this
      kind."}
  similarity: {within: 0.05, grounds: 'As for probabilities, for cosines and shares of variance. Nothing published has
      this kind.'}
  error: {within: 0.06, grounds: The authors' two probes of one model differ by 0.058.}
  fp32: {within: 0.002, grounds: 'Five times the largest drift between fp32 runs with different kernels, 0.0004.'}
claims:
  attractor_lengths: 3
  least_entropy: 2.0
  entropy_change: 0.1
  least_r2: 0.7
  least_writer_r2: 0.95
  writer_depth: [85.0, 93.0]
  over_attended_layers: 1
  collapsed_share: 0.5
  disengaged_share: 0.25
  most_prompts: 0.66
  spread_share: 0.5
  no_r2: 0.3
  few_writers: 2
  many_writers: 5
  does_task: 0.5
  effect: 0.3
  no_effect: 0.1
  own_position: 0.5
  decoded: 0.1
  depth_correlation: 0.8
routing:
  stimuli:
    repeated: 'Count the number of times "{word}" appears in this{hint} list: {list}. Respond only with the integer, nothing
      else.'
    unique: 'Count the number of words in this{hint} list: {list}. Respond only with the integer, nothing else.'
    paraphrases: {how_many: 'How many times does the word "{word}" appear in the following list: {list}? Answer with a
        single integer, nothing else.', list_first: "List: {list}\nHow many times does \"{word}\" appear? Single integer
        only.", tally: 'Tally the occurrences of "{word}" in this sequence: {list}. Output only the count as an integer.',
      simple: 'Count "{word}" in: {list}. Reply with just the number.'}
    reasoning: {step_by_step: 'Count the number of times "{word}" appears in this list: {list}. Think step by step, then
        give the final count as an integer on the last line.', numbered: 'Count the number of times "{word}" appears in
        this list: {list}. Number each item in the list, then give the total count on the last line.', running_tally: 'Count
        the number of times "{word}" appears in this list: {list}. Go through each word one by one, keep a running tally,
        then output only the final number.'}
    formats:
      space: {joiner: ' ', hint: ''}
      comma: {joiner: ', ', hint: ' comma-separated'}
      comma_plain: {joiner: ', ', hint: ''}
      newline: {joiner: " \n ", hint: ''}
      newline_hint: {joiner: " \n ", hint: ' newline-separated'}
      pipe: {joiner: ' | ', hint: ''}
      pipe_hint: {joiner: ' | ', hint: ' pipe-separated'}
    word: apple
    n: 10
    intruder_index: 4
    intruders: [banana, car, seven, xyz]
    most_intruders: 5
    threshold_lengths: [8, 12]
    unique_words: [dog, cat, car, red, blue, green, house, tree, book, pen, fish, cup, hat, sun, moon, sky, fire, 
        rain, snow, wind]
    symbols: [cat, the, a, X, '1', '0', '7']
    lengths: [5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 25, 30, 35, 40]
  method: {answer_tokens: 16, sweep_tokens: 8, greatest_digit: 19, ridge_alpha: 10.0, probe_from: 3, probe_unique_to: 
      13, early_depth: 40.0}
  models:
    llama-1b:
      failing_n: 10
      intervened: 14
      table_5_layer: null
      early: null
      writer_lengths: [7, 8, 9, 10, 11, 12, 15]
      ablation_lengths: [8, 9, 10, 11, 12, 15]
      probe_repeated_to: 15
      repetition_penalty: 1.0
    llama-3b:
      failing_n: 10
      intervened: 26
      table_5_layer: null
      early: 11
      writer_lengths: [7, 8, 9, 10, 11, 12, 15]
      ablation_lengths: [8, 9, 10, 11, 12, 15]
      probe_repeated_to: 15
      repetition_penalty: 1.0
    qwen-1.5b:
      failing_n: 10
      intervened: 24
      table_5_layer: 23
      early: null
      writer_lengths: [7, 8, 9, 10, 11, 12, 15]
      ablation_lengths: [8, 9, 10, 11, 12, 15]
      probe_repeated_to: 13
      repetition_penalty: 1.1
    qwen-3b:
      failing_n: 10
      intervened: null
      table_5_layer: null
      early: null
      writer_lengths: [7, 8, 9, 10, 11, 12, 15]
      ablation_lengths: [8, 9, 10, 11, 12, 15]
      probe_repeated_to: 13
      repetition_penalty: 1.05
    qwen-7b:
      failing_n: 10
      intervened: null
      table_5_layer: null
      early: null
      writer_lengths: [7, 8, 9, 10, 11, 12, 15]
      ablation_lengths: [8, 9, 10, 11, 12, 15]
      probe_repeated_to: 13
      repetition_penalty: 1.05
    smol-1.7b:
      failing_n: 7
      intervened: null
      table_5_layer: null
      early: null
      writer_lengths: [5, 6, 7, 8, 9]
      ablation_lengths: [5, 6, 7, 8, 9]
      probe_repeated_to: 15
      repetition_penalty: 1.0
    smol-360m:
      failing_n: 7
      intervened: null
      table_5_layer: null
      early: null
      writer_lengths: [5, 6, 7, 8, 9]
      ablation_lengths: [5, 6, 7, 8, 9]
      probe_repeated_to: 15
      repetition_penalty: 1.0
  reading:
    over_attended: 1.5
    early_layers: {first: 1, last: 8, of: 28}
    middle_layers: {first: 8, last: 11, of: 16}
    late_layers: {first: 22, last: 26, of: 28}
  unique_controls:
    lengths: [5, 6, 7, 8, 9, 10, 11, 12, 15, 20]
    patched_lengths: [6, 7, 8, 9, 10, 11, 12]
controls:
  list_length: 15
  digit: 7
  long_n: 12
  words: [apple, cat, table, river, the, blue, run, seven]
  dates: [02 May 2026, 02 Jul 2026, 25 Dec 2026, 01 Jan 2027]
countscope:
  prompts: {first: "Question: How many {items} are there in the following sentence?\n{list}", last: "{list}\nQuestion:
      How many {items} are there in the above sentence?", image: 'How many {objects} are there in the image?', 
      instruction: Answer the question with just a number only., image_task: Your task is to count the objects in 
      the image., image_steps: 'Count them step by step, then give the total as the last number.', image_bands: 'Lines
      cut the image into {bands} horizontal bands. Add up the objects of all the bands, and answer with the total alone.',
    general_items: items, general_objects: objects, placeholder: apple}
  lists:
    fruits: {apple: apples, orange: oranges, peach: peaches, fig: figs, mango: mangoes, pear: pears, coconut: 
        coconuts, cherry: cherries, plum: plums}
    animals: {cat: cats, dog: dogs, horse: horses, rabbit: rabbits, whale: whales, cow: cows, frog: frogs}
    category: monotypic
    polytypic: unique
    altered_share: 0.5
    other_marks: [;, ., /, '-']
    gaps: [2, 3, 4]
  images:
    shapes: {circle: circles, triangle: triangles, square: squares, pentagon: pentagons, hexagon: hexagons, star: 
        stars, diamond: diamonds, cross: crosses, heart: hearts}
    colours: [blue, green, red, yellow, orange, brown, purple, cyan]
    category: monotypic
    order: rows
    region: centre
    gap_px: 4
    plain: {image_px: 280, object_px: 28}
    image_sizes: [280, 560]
    object_sizes: [14, 28, 56]
    size_categories: [monotypic, unique, replicate]
    crowd: {image_px: 560, object_px: 56}
    crowd_counts: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
    bands: 4
    shapes_per_series: 3
    grids:
      qwen-vl-7b: [3, 6, 10]
      internvl-8b: [3, 6, 10]
      smolvlm-256m: [3, 6, 8]
  answer_prefix: {qwen-7b: '', llama3-8b: '', qwen-vl-7b: '', internvl-8b: '', smol-1.7b: 'The answer is ', 
      smol-360m: 'The answer is ', smolvlm-256m: ' '}
  method:
    text_layout: first
    image_layout: last
    item_token: last
    activations: inputs
    rescale: true
    localise_offline: true
    longest_number: 20
    answer_tokens: 8
    question_starts: Question
    align: end
    zero_surplus: true
    separators: between
    pile_up: false
    additive_layers: {first: 21, last: 26, of: 28}
    window: 4
    window_offline: true
    blank: white
    pca_layer: {first: 22, last: 22, of: 28}
    cosine_of_differences: true
  pairs: {least_count: 2, least_continued_source: 3, greatest_answer: 9, skip_equal_counts: true}
  reading: {main_span: both, emergence_on: probabilities}
