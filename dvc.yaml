# Written by `artifact pipeline`. Edits here are lost.
# fingerprints -> stimuli-* -> measure-* -> one stage for each exhibit -> report
#
# `fingerprints` hashes the code, parameters and model behind each stage into a small file. A measuring stage
# copies its result from the store if that has its fingerprint, and otherwise runs the model.
vars:
- run: exec python3 -m artifact.pipeline.stage
  for-routing-behaviour:
    paper-llama-1b-bf16: {profile: paper, model: llama-1b, dtype: bf16, suffix: ''}
    paper-llama-1b-fp32: {profile: paper, model: llama-1b, dtype: fp32, suffix: ''}
    paper-llama-3b-bf16: {profile: paper, model: llama-3b, dtype: bf16, suffix: ''}
    paper-llama-3b-fp32: {profile: paper, model: llama-3b, dtype: fp32, suffix: ''}
    paper-qwen-1.5b-bf16: {profile: paper, model: qwen-1.5b, dtype: bf16, suffix: ''}
    paper-qwen-1.5b-fp32: {profile: paper, model: qwen-1.5b, dtype: fp32, suffix: ''}
    paper-qwen-3b-bf16: {profile: paper, model: qwen-3b, dtype: bf16, suffix: ''}
    paper-qwen-3b-fp32: {profile: paper, model: qwen-3b, dtype: fp32, suffix: ''}
    paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, suffix: ''}
    paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, suffix: ''}
    small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, suffix: .other-precision}
    small-smol-1.7b-fp32: {profile: small, model: smol-1.7b, dtype: fp32, suffix: ''}
    small-smol-360m-bf16: {profile: small, model: smol-360m, dtype: bf16, suffix: .other-precision}
    small-smol-360m-fp32: {profile: small, model: smol-360m, dtype: fp32, suffix: ''}
  for-routing-robustness:
    paper-llama-1b-bf16: {profile: paper, model: llama-1b, dtype: bf16, suffix: ''}
    paper-llama-1b-fp32: {profile: paper, model: llama-1b, dtype: fp32, suffix: ''}
    paper-llama-3b-bf16: {profile: paper, model: llama-3b, dtype: bf16, suffix: ''}
    paper-llama-3b-fp32: {profile: paper, model: llama-3b, dtype: fp32, suffix: ''}
    paper-qwen-1.5b-bf16: {profile: paper, model: qwen-1.5b, dtype: bf16, suffix: ''}
    paper-qwen-1.5b-fp32: {profile: paper, model: qwen-1.5b, dtype: fp32, suffix: ''}
    paper-qwen-3b-bf16: {profile: paper, model: qwen-3b, dtype: bf16, suffix: ''}
    paper-qwen-3b-fp32: {profile: paper, model: qwen-3b, dtype: fp32, suffix: ''}
    paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, suffix: ''}
    paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, suffix: ''}
    small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, suffix: ''}
    small-smol-1.7b-fp32: {profile: small, model: smol-1.7b, dtype: fp32, suffix: ''}
    small-smol-360m-bf16: {profile: small, model: smol-360m, dtype: bf16, suffix: ''}
    small-smol-360m-fp32: {profile: small, model: smol-360m, dtype: fp32, suffix: ''}
  for-lists-accuracy:
    paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, suffix: ''}
    paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, suffix: ''}
    paper-llama3-8b-bf16: {profile: paper, model: llama3-8b, dtype: bf16, suffix: ''}
    paper-llama3-8b-fp32: {profile: paper, model: llama3-8b, dtype: fp32, suffix: ''}
    paper-qwen-vl-7b-bf16: {profile: paper, model: qwen-vl-7b, dtype: bf16, suffix: ''}
    paper-qwen-vl-7b-fp32: {profile: paper, model: qwen-vl-7b, dtype: fp32, suffix: ''}
    paper-internvl-8b-bf16: {profile: paper, model: internvl-8b, dtype: bf16, suffix: ''}
    paper-internvl-8b-fp32: {profile: paper, model: internvl-8b, dtype: fp32, suffix: ''}
    small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, suffix: .other-precision}
    small-smol-1.7b-fp32: {profile: small, model: smol-1.7b, dtype: fp32, suffix: ''}
    small-smolvlm-256m-bf16: {profile: small, model: smolvlm-256m, dtype: bf16, suffix: .other-precision}
    small-smolvlm-256m-fp32: {profile: small, model: smolvlm-256m, dtype: fp32, suffix: ''}
  for-lists-patching:
    paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, suffix: ''}
    paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, suffix: ''}
    paper-llama3-8b-bf16: {profile: paper, model: llama3-8b, dtype: bf16, suffix: ''}
    paper-llama3-8b-fp32: {profile: paper, model: llama3-8b, dtype: fp32, suffix: ''}
    small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, suffix: .other-precision}
    small-smol-1.7b-fp32: {profile: small, model: smol-1.7b, dtype: fp32, suffix: ''}
  for-images-accuracy:
    paper-qwen-vl-7b-bf16: {profile: paper, model: qwen-vl-7b, dtype: bf16, suffix: ''}
    paper-qwen-vl-7b-fp32: {profile: paper, model: qwen-vl-7b, dtype: fp32, suffix: ''}
    paper-internvl-8b-bf16: {profile: paper, model: internvl-8b, dtype: bf16, suffix: ''}
    paper-internvl-8b-fp32: {profile: paper, model: internvl-8b, dtype: fp32, suffix: ''}
    small-smolvlm-256m-bf16: {profile: small, model: smolvlm-256m, dtype: bf16, suffix: .other-precision}
    small-smolvlm-256m-fp32: {profile: small, model: smolvlm-256m, dtype: fp32, suffix: ''}
  for-controls:
    paper-llama-1b-bf16: {profile: paper, model: llama-1b, dtype: bf16, suffix: '', stimuli: lists}
    paper-llama-1b-fp32: {profile: paper, model: llama-1b, dtype: fp32, suffix: '', stimuli: lists}
    paper-llama-3b-bf16: {profile: paper, model: llama-3b, dtype: bf16, suffix: '', stimuli: lists}
    paper-llama-3b-fp32: {profile: paper, model: llama-3b, dtype: fp32, suffix: '', stimuli: lists}
    paper-qwen-1.5b-bf16: {profile: paper, model: qwen-1.5b, dtype: bf16, suffix: '', stimuli: lists}
    paper-qwen-1.5b-fp32: {profile: paper, model: qwen-1.5b, dtype: fp32, suffix: '', stimuli: lists}
    paper-qwen-3b-bf16: {profile: paper, model: qwen-3b, dtype: bf16, suffix: '', stimuli: lists}
    paper-qwen-3b-fp32: {profile: paper, model: qwen-3b, dtype: fp32, suffix: '', stimuli: lists}
    paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, suffix: '', stimuli: lists}
    paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, suffix: '', stimuli: lists}
    paper-llama3-8b-bf16: {profile: paper, model: llama3-8b, dtype: bf16, suffix: '', stimuli: lists}
    paper-llama3-8b-fp32: {profile: paper, model: llama3-8b, dtype: fp32, suffix: '', stimuli: lists}
    paper-qwen-vl-7b-bf16: {profile: paper, model: qwen-vl-7b, dtype: bf16, suffix: '', stimuli: images}
    paper-qwen-vl-7b-fp32: {profile: paper, model: qwen-vl-7b, dtype: fp32, suffix: '', stimuli: images}
    paper-internvl-8b-bf16: {profile: paper, model: internvl-8b, dtype: bf16, suffix: '', stimuli: images}
    paper-internvl-8b-fp32: {profile: paper, model: internvl-8b, dtype: fp32, suffix: '', stimuli: images}
    small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, suffix: .other-precision, stimuli: lists}
    small-smol-1.7b-fp32: {profile: small, model: smol-1.7b, dtype: fp32, suffix: '', stimuli: lists}
    small-smol-360m-bf16: {profile: small, model: smol-360m, dtype: bf16, suffix: .other-precision, stimuli: lists}
    small-smol-360m-fp32: {profile: small, model: smol-360m, dtype: fp32, suffix: '', stimuli: lists}
    small-smolvlm-256m-bf16: {profile: small, model: smolvlm-256m, dtype: bf16, suffix: .other-precision, stimuli: 
        images}
    small-smolvlm-256m-fp32: {profile: small, model: smolvlm-256m, dtype: fp32, suffix: '', stimuli: images}
  for-controls-map:
    paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, suffix: '', stimuli: lists}
    paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, suffix: '', stimuli: lists}
    paper-llama3-8b-bf16: {profile: paper, model: llama3-8b, dtype: bf16, suffix: '', stimuli: lists}
    paper-llama3-8b-fp32: {profile: paper, model: llama3-8b, dtype: fp32, suffix: '', stimuli: lists}
    paper-qwen-vl-7b-bf16: {profile: paper, model: qwen-vl-7b, dtype: bf16, suffix: '', stimuli: images}
    paper-qwen-vl-7b-fp32: {profile: paper, model: qwen-vl-7b, dtype: fp32, suffix: '', stimuli: images}
    paper-internvl-8b-bf16: {profile: paper, model: internvl-8b, dtype: bf16, suffix: '', stimuli: images}
    paper-internvl-8b-fp32: {profile: paper, model: internvl-8b, dtype: fp32, suffix: '', stimuli: images}
    small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, suffix: .other-precision, stimuli: lists}
    small-smol-1.7b-fp32: {profile: small, model: smol-1.7b, dtype: fp32, suffix: '', stimuli: lists}
    small-smolvlm-256m-bf16: {profile: small, model: smolvlm-256m, dtype: bf16, suffix: .other-precision, stimuli: 
        images}
    small-smolvlm-256m-fp32: {profile: small, model: smolvlm-256m, dtype: fp32, suffix: '', stimuli: images}
stages:
  fingerprints:
    foreach: [paper, small]
    do:
      cmd: ${run} fingerprints ${item}
      deps: [artifact, requirements.lock, paper_tables/published/routing.csv, paper_tables/published/countscope.csv, 
          paper_tables/authors/routing-may-2026.csv, paper_tables/authors/routing-july-2026.csv, 
          paper_tables/reference, docs/choices.md, paper_tables/comparisons]
      outs:
      - results/${item}/fingerprints: &plain {cache: false}
      - results/${item}/drawing: *plain
      params: [models, completion, tie_window, statistics, 'profiles.${item}', tolerances, claims, routing, controls,
        countscope]
  stimuli-routing:
    foreach: [paper, small]
    do:
      cmd: ${run} stimuli ${item} routing
      deps: ['results/${item}/fingerprints/routing']
      outs:
      - results/${item}/stimuli/routing: *plain
  stimuli-lists:
    foreach: [paper, small]
    do:
      cmd: ${run} stimuli ${item} lists
      deps: ['results/${item}/fingerprints/lists']
      outs:
      - results/${item}/stimuli/lists: *plain
  stimuli-images:
    foreach: [paper, small]
    do:
      cmd: ${run} stimuli ${item} images
      deps: ['results/${item}/fingerprints/images']
      outs:
      - results/${item}/stimuli/images: *plain
  measure-routing-behaviour:
    foreach: ${for-routing-behaviour}
    do:
      cmd: ${run} measure ${item.profile} routing-behaviour ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/routing-behaviour-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/routing']
      outs:
      - results/${item.profile}/routing-behaviour${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-routing-mechanism:
    foreach: ${for-routing-behaviour}
    do:
      cmd: ${run} measure ${item.profile} routing-mechanism ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/routing-mechanism-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/routing']
      outs:
      - results/${item.profile}/routing-mechanism${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-routing-robustness:
    foreach: ${for-routing-robustness}
    do:
      cmd: ${run} measure ${item.profile} routing-robustness ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/routing-robustness-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/routing']
      outs:
      - results/${item.profile}/routing-robustness${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-lists-accuracy:
    foreach: ${for-lists-accuracy}
    do:
      cmd: ${run} measure ${item.profile} lists-accuracy ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/lists-accuracy-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/lists']
      outs:
      - results/${item.profile}/lists-accuracy${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-lists-patching:
    foreach: ${for-lists-patching}
    do:
      cmd: ${run} measure ${item.profile} lists-patching ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/lists-patching-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/lists']
      outs:
      - results/${item.profile}/lists-patching${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-lists-reading:
    foreach: ${for-lists-patching}
    do:
      cmd: ${run} measure ${item.profile} lists-reading ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/lists-reading-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/lists']
      outs:
      - results/${item.profile}/lists-reading${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-images-accuracy:
    foreach: ${for-images-accuracy}
    do:
      cmd: ${run} measure ${item.profile} images-accuracy ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/images-accuracy-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/images']
      outs:
      - results/${item.profile}/images-accuracy${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-images-patching:
    foreach: ${for-images-accuracy}
    do:
      cmd: ${run} measure ${item.profile} images-patching ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/images-patching-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/images']
      outs:
      - results/${item.profile}/images-patching${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-controls:
    foreach: ${for-controls}
    do:
      cmd: ${run} measure ${item.profile} controls ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/controls-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/${item.stimuli}']
      outs:
      - results/${item.profile}/controls${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: true}
  measure-controls-failures:
    foreach: ${for-routing-behaviour}
    do:
      cmd: ${run} measure ${item.profile} controls-failures ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/controls-failures-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/routing']
      outs:
      - results/${item.profile}/controls-failures${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-controls-unique:
    foreach: ${for-routing-behaviour}
    do:
      cmd: ${run} measure ${item.profile} controls-unique ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/controls-unique-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/routing']
      outs:
      - results/${item.profile}/controls-unique${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: 
            true}
  measure-controls-map:
    foreach: ${for-controls-map}
    do:
      cmd: ${run} measure ${item.profile} controls-map ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/fingerprints/controls-map-${item.model}-${item.dtype}', 'results/${item.profile}/stimuli/${item.stimuli}']
      outs:
      - results/${item.profile}/controls-map${item.suffix}/${item.model}-${item.dtype}: {cache: false, persist: true}
  routing-t1:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t1
      deps: ['results/${item}/routing-behaviour', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t1.csv: *plain
      - paper_tables/${item}/routing-t1.md: *plain
      - paper_tables/${item}/routing-t1.tex: *plain
  routing-t2:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t2
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t2.csv: *plain
      - paper_tables/${item}/routing-t2.md: *plain
      - paper_tables/${item}/routing-t2.tex: *plain
  routing-t3:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t3
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t3.csv: *plain
      - paper_tables/${item}/routing-t3.md: *plain
      - paper_tables/${item}/routing-t3.tex: *plain
  routing-t4:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t4
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t4.csv: *plain
      - paper_tables/${item}/routing-t4.md: *plain
      - paper_tables/${item}/routing-t4.tex: *plain
  routing-t5:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t5
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t5.csv: *plain
      - paper_tables/${item}/routing-t5.md: *plain
      - paper_tables/${item}/routing-t5.tex: *plain
  routing-t6:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t6
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t6.csv: *plain
      - paper_tables/${item}/routing-t6.md: *plain
      - paper_tables/${item}/routing-t6.tex: *plain
  routing-t7:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t7
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t7.csv: *plain
      - paper_tables/${item}/routing-t7.md: *plain
      - paper_tables/${item}/routing-t7.tex: *plain
  routing-t8:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t8
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t8.csv: *plain
      - paper_tables/${item}/routing-t8.md: *plain
      - paper_tables/${item}/routing-t8.tex: *plain
  routing-t9:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t9
      deps: ['results/${item}/routing-behaviour', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t9.csv: *plain
      - paper_tables/${item}/routing-t9.md: *plain
      - paper_tables/${item}/routing-t9.tex: *plain
  routing-t10:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t10
      deps: ['results/${item}/routing-mechanism', 'results/${item}/routing-behaviour', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t10.csv: *plain
      - paper_tables/${item}/routing-t10.md: *plain
      - paper_tables/${item}/routing-t10.tex: *plain
  routing-t11:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-t11
      deps: ['results/${item}/routing-behaviour', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-t11.csv: *plain
      - paper_tables/${item}/routing-t11.md: *plain
      - paper_tables/${item}/routing-t11.tex: *plain
  routing-f1:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-f1
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - figures/${item}/routing-f1.png: *plain
      - figures/${item}/routing-f1.pdf: *plain
  routing-f2:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-f2
      deps: ['results/${item}/routing-behaviour', 'results/${item}/drawing']
      outs:
      - figures/${item}/routing-f2.png: *plain
      - figures/${item}/routing-f2.pdf: *plain
  routing-f3:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-f3
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - figures/${item}/routing-f3.png: *plain
      - figures/${item}/routing-f3.pdf: *plain
  routing-f4:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-f4
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - figures/${item}/routing-f4.png: *plain
      - figures/${item}/routing-f4.pdf: *plain
  routing-f5:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-f5
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - figures/${item}/routing-f5.png: *plain
      - figures/${item}/routing-f5.pdf: *plain
  routing-f6:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-f6
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - figures/${item}/routing-f6.png: *plain
      - figures/${item}/routing-f6.pdf: *plain
  routing-f7:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-f7
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - figures/${item}/routing-f7.png: *plain
      - figures/${item}/routing-f7.pdf: *plain
  routing-robustness:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-robustness
      deps: ['results/${item}/routing-robustness', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-robustness.csv: *plain
      - paper_tables/${item}/routing-robustness.md: *plain
      - paper_tables/${item}/routing-robustness.tex: *plain
  routing-text:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} routing-text
      deps: ['results/${item}/routing-behaviour', 'results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/routing-text.csv: *plain
      - paper_tables/${item}/routing-text.md: *plain
      - paper_tables/${item}/routing-text.tex: *plain
  countscope-s1:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-s1
      deps: ['results/${item}/lists-patching', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-s1.csv: *plain
      - paper_tables/${item}/countscope-s1.md: *plain
      - paper_tables/${item}/countscope-s1.tex: *plain
  countscope-s2:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-s2
      deps: ['results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-s2.csv: *plain
      - paper_tables/${item}/countscope-s2.md: *plain
      - paper_tables/${item}/countscope-s2.tex: *plain
  countscope-s3:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-s3
      deps: ['results/${item}/images-accuracy', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-s3.csv: *plain
      - paper_tables/${item}/countscope-s3.md: *plain
      - paper_tables/${item}/countscope-s3.tex: *plain
  countscope-s4:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-s4
      deps: ['results/${item}/lists-patching', 'results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-s4.csv: *plain
      - paper_tables/${item}/countscope-s4.md: *plain
      - paper_tables/${item}/countscope-s4.tex: *plain
  countscope-t1:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t1
      deps: ['results/${item}/lists-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t1.csv: *plain
      - paper_tables/${item}/countscope-t1.md: *plain
      - paper_tables/${item}/countscope-t1.tex: *plain
  countscope-t2:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t2
      deps: ['results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t2.csv: *plain
      - paper_tables/${item}/countscope-t2.md: *plain
      - paper_tables/${item}/countscope-t2.tex: *plain
  countscope-t3:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t3
      deps: ['results/${item}/lists-patching', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t3.csv: *plain
      - paper_tables/${item}/countscope-t3.md: *plain
      - paper_tables/${item}/countscope-t3.tex: *plain
  countscope-t4:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t4
      deps: ['results/${item}/lists-patching', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t4.csv: *plain
      - paper_tables/${item}/countscope-t4.md: *plain
      - paper_tables/${item}/countscope-t4.tex: *plain
  countscope-t5:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t5
      deps: ['results/${item}/lists-reading', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t5.csv: *plain
      - paper_tables/${item}/countscope-t5.md: *plain
      - paper_tables/${item}/countscope-t5.tex: *plain
  countscope-t6:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t6
      deps: ['results/${item}/lists-accuracy', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t6.csv: *plain
      - paper_tables/${item}/countscope-t6.md: *plain
      - paper_tables/${item}/countscope-t6.tex: *plain
  countscope-t7:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t7
      deps: ['results/${item}/images-accuracy', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t7.csv: *plain
      - paper_tables/${item}/countscope-t7.md: *plain
      - paper_tables/${item}/countscope-t7.tex: *plain
  countscope-t8:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t8
      deps: ['results/${item}/images-accuracy', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t8.csv: *plain
      - paper_tables/${item}/countscope-t8.md: *plain
      - paper_tables/${item}/countscope-t8.tex: *plain
  countscope-t9:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t9
      deps: ['results/${item}/lists-accuracy', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t9.csv: *plain
      - paper_tables/${item}/countscope-t9.md: *plain
      - paper_tables/${item}/countscope-t9.tex: *plain
  countscope-t10:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t10
      deps: ['results/${item}/lists-patching', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t10.csv: *plain
      - paper_tables/${item}/countscope-t10.md: *plain
      - paper_tables/${item}/countscope-t10.tex: *plain
  countscope-t11:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t11
      deps: ['results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t11.csv: *plain
      - paper_tables/${item}/countscope-t11.md: *plain
      - paper_tables/${item}/countscope-t11.tex: *plain
  countscope-t12:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t12
      deps: ['results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t12.csv: *plain
      - paper_tables/${item}/countscope-t12.md: *plain
      - paper_tables/${item}/countscope-t12.tex: *plain
  countscope-t13:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t13
      deps: ['results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t13.csv: *plain
      - paper_tables/${item}/countscope-t13.md: *plain
      - paper_tables/${item}/countscope-t13.tex: *plain
  countscope-t14:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t14
      deps: ['results/${item}/lists-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t14.csv: *plain
      - paper_tables/${item}/countscope-t14.md: *plain
      - paper_tables/${item}/countscope-t14.tex: *plain
  countscope-t15:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t15
      deps: ['results/${item}/lists-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t15.csv: *plain
      - paper_tables/${item}/countscope-t15.md: *plain
      - paper_tables/${item}/countscope-t15.tex: *plain
  countscope-t16:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t16
      deps: ['results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t16.csv: *plain
      - paper_tables/${item}/countscope-t16.md: *plain
      - paper_tables/${item}/countscope-t16.tex: *plain
  countscope-t17:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t17
      deps: ['results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t17.csv: *plain
      - paper_tables/${item}/countscope-t17.md: *plain
      - paper_tables/${item}/countscope-t17.tex: *plain
  countscope-t18:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t18
      deps: ['results/${item}/lists-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t18.csv: *plain
      - paper_tables/${item}/countscope-t18.md: *plain
      - paper_tables/${item}/countscope-t18.tex: *plain
  countscope-t19:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t19
      deps: ['results/${item}/lists-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t19.csv: *plain
      - paper_tables/${item}/countscope-t19.md: *plain
      - paper_tables/${item}/countscope-t19.tex: *plain
  countscope-t20:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t20
      deps: ['results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t20.csv: *plain
      - paper_tables/${item}/countscope-t20.md: *plain
      - paper_tables/${item}/countscope-t20.tex: *plain
  countscope-t21:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-t21
      deps: ['results/${item}/lists-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-t21.csv: *plain
      - paper_tables/${item}/countscope-t21.md: *plain
      - paper_tables/${item}/countscope-t21.tex: *plain
  countscope-f1:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f1
      deps: ['results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f1.png: *plain
      - figures/${item}/countscope-f1.pdf: *plain
  countscope-f2:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f2
      deps: ['results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f2.png: *plain
      - figures/${item}/countscope-f2.pdf: *plain
  countscope-f3:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f3
      deps: ['results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f3.png: *plain
      - figures/${item}/countscope-f3.pdf: *plain
  countscope-f4:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f4
      deps: ['results/${item}/lists-reading', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f4.png: *plain
      - figures/${item}/countscope-f4.pdf: *plain
  countscope-f5:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f5
      deps: ['results/${item}/lists-reading', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f5.png: *plain
      - figures/${item}/countscope-f5.pdf: *plain
  countscope-f6:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f6
      deps: ['results/${item}/lists-reading', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f6.png: *plain
      - figures/${item}/countscope-f6.pdf: *plain
  countscope-f7:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f7
      deps: ['results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f7.png: *plain
      - figures/${item}/countscope-f7.pdf: *plain
  countscope-f8:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f8
      deps: ['results/${item}/images-accuracy', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f8.png: *plain
      - figures/${item}/countscope-f8.pdf: *plain
  countscope-f9:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f9
      deps: ['results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f9.png: *plain
      - figures/${item}/countscope-f9.pdf: *plain
  countscope-f10:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f10
      deps: ['results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f10.png: *plain
      - figures/${item}/countscope-f10.pdf: *plain
  countscope-f11:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f11
      deps: ['results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f11.png: *plain
      - figures/${item}/countscope-f11.pdf: *plain
  countscope-f12:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f12
      deps: ['results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f12.png: *plain
      - figures/${item}/countscope-f12.pdf: *plain
  countscope-f13:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-f13
      deps: ['results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - figures/${item}/countscope-f13.png: *plain
      - figures/${item}/countscope-f13.pdf: *plain
  countscope-text:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} countscope-text
      deps: ['results/${item}/lists-patching', 'results/${item}/lists-reading', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/countscope-text.csv: *plain
      - paper_tables/${item}/countscope-text.md: *plain
      - paper_tables/${item}/countscope-text.tex: *plain
  control-untrained:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-untrained
      deps: ['results/${item}/controls', 'results/${item}/drawing']
      outs:
      - figures/${item}/control-untrained.png: *plain
      - figures/${item}/control-untrained.pdf: *plain
  control-length:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-length
      deps: ['results/${item}/controls', 'results/${item}/drawing']
      outs:
      - figures/${item}/control-length.png: *plain
      - figures/${item}/control-length.pdf: *plain
  control-digits:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-digits
      deps: ['results/${item}/controls', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/control-digits.csv: *plain
      - paper_tables/${item}/control-digits.md: *plain
      - paper_tables/${item}/control-digits.tex: *plain
  control-whole-number:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-whole-number
      deps: ['results/${item}/controls', 'results/${item}/drawing']
      outs:
      - figures/${item}/control-whole-number.png: *plain
      - figures/${item}/control-whole-number.pdf: *plain
  control-ablation:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-ablation
      deps: ['results/${item}/controls', 'results/${item}/drawing']
      outs:
      - figures/${item}/control-ablation.png: *plain
      - figures/${item}/control-ablation.pdf: *plain
  control-prompts:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-prompts
      deps: ['results/${item}/controls', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/control-prompts.csv: *plain
      - paper_tables/${item}/control-prompts.md: *plain
      - paper_tables/${item}/control-prompts.tex: *plain
  control-patching:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-patching
      deps: ['results/${item}/controls', 'results/${item}/lists-patching', 'results/${item}/images-patching', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/control-patching.csv: *plain
      - paper_tables/${item}/control-patching.md: *plain
      - paper_tables/${item}/control-patching.tex: *plain
      - figures/${item}/control-patching.png: *plain
      - figures/${item}/control-patching.pdf: *plain
  control-bridge:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-bridge
      deps: ['results/${item}/controls', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/control-bridge.csv: *plain
      - paper_tables/${item}/control-bridge.md: *plain
      - paper_tables/${item}/control-bridge.tex: *plain
  control-precision:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-precision
      deps: ['results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/control-precision.csv: *plain
      - paper_tables/${item}/control-precision.md: *plain
      - paper_tables/${item}/control-precision.tex: *plain
      - figures/${item}/control-precision.png: *plain
      - figures/${item}/control-precision.pdf: *plain
  control-failures:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-failures
      deps: ['results/${item}/controls-failures', 'results/${item}/routing-mechanism', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/control-failures.csv: *plain
      - paper_tables/${item}/control-failures.md: *plain
      - paper_tables/${item}/control-failures.tex: *plain
  control-count:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-count
      deps: ['results/${item}/controls-failures', 'results/${item}/drawing']
      outs:
      - figures/${item}/control-count.png: *plain
      - figures/${item}/control-count.pdf: *plain
  control-unique-lengths:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-unique-lengths
      deps: ['results/${item}/controls-unique', 'results/${item}/drawing']
      outs:
      - figures/${item}/control-unique-lengths.png: *plain
      - figures/${item}/control-unique-lengths.pdf: *plain
  control-unique-patch:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-unique-patch
      deps: ['results/${item}/controls-unique', 'results/${item}/drawing']
      outs:
      - figures/${item}/control-unique-patch.png: *plain
      - figures/${item}/control-unique-patch.pdf: *plain
  control-map:
    foreach: [paper, small]
    do:
      cmd: ${run} draw ${item} control-map
      deps: ['results/${item}/controls-map', 'results/${item}/drawing']
      outs:
      - paper_tables/${item}/control-map.csv: *plain
      - paper_tables/${item}/control-map.md: *plain
      - paper_tables/${item}/control-map.tex: *plain
      - figures/${item}/control-map.png: *plain
      - figures/${item}/control-map.pdf: *plain
  report:
    foreach: [paper, small]
    do:
      cmd: ${run} report ${item}
      deps: ['results/${item}/routing-behaviour', 'results/${item}/routing-mechanism', 'results/${item}/routing-robustness',
        'results/${item}/lists-accuracy', 'results/${item}/lists-patching', 'results/${item}/lists-reading', 'results/${item}/images-accuracy',
        'results/${item}/images-patching', 'results/${item}/controls', 'results/${item}/controls-failures', 'results/${item}/controls-unique',
        'results/${item}/controls-map', 'results/${item}/drawing', 'paper_tables/${item}/routing-t1.csv', 'paper_tables/${item}/routing-t2.csv',
        'paper_tables/${item}/routing-t3.csv', 'paper_tables/${item}/routing-t4.csv', 'paper_tables/${item}/routing-t5.csv',
        'paper_tables/${item}/routing-t6.csv', 'paper_tables/${item}/routing-t7.csv', 'paper_tables/${item}/routing-t8.csv',
        'paper_tables/${item}/routing-t9.csv', 'paper_tables/${item}/routing-t10.csv', 'paper_tables/${item}/routing-t11.csv',
        'figures/${item}/routing-f1.png', 'figures/${item}/routing-f2.png', 'figures/${item}/routing-f3.png', 'figures/${item}/routing-f4.png',
        'figures/${item}/routing-f5.png', 'figures/${item}/routing-f6.png', 'figures/${item}/routing-f7.png', 'paper_tables/${item}/routing-robustness.csv',
        'paper_tables/${item}/routing-text.csv', 'paper_tables/${item}/countscope-s1.csv', 'paper_tables/${item}/countscope-s2.csv',
        'paper_tables/${item}/countscope-s3.csv', 'paper_tables/${item}/countscope-s4.csv', 'paper_tables/${item}/countscope-t1.csv',
        'paper_tables/${item}/countscope-t2.csv', 'paper_tables/${item}/countscope-t3.csv', 'paper_tables/${item}/countscope-t4.csv',
        'paper_tables/${item}/countscope-t5.csv', 'paper_tables/${item}/countscope-t6.csv', 'paper_tables/${item}/countscope-t7.csv',
        'paper_tables/${item}/countscope-t8.csv', 'paper_tables/${item}/countscope-t9.csv', 'paper_tables/${item}/countscope-t10.csv',
        'paper_tables/${item}/countscope-t11.csv', 'paper_tables/${item}/countscope-t12.csv', 'paper_tables/${item}/countscope-t13.csv',
        'paper_tables/${item}/countscope-t14.csv', 'paper_tables/${item}/countscope-t15.csv', 'paper_tables/${item}/countscope-t16.csv',
        'paper_tables/${item}/countscope-t17.csv', 'paper_tables/${item}/countscope-t18.csv', 'paper_tables/${item}/countscope-t19.csv',
        'paper_tables/${item}/countscope-t20.csv', 'paper_tables/${item}/countscope-t21.csv', 'figures/${item}/countscope-f1.png',
        'figures/${item}/countscope-f2.png', 'figures/${item}/countscope-f3.png', 'figures/${item}/countscope-f4.png',
        'figures/${item}/countscope-f5.png', 'figures/${item}/countscope-f6.png', 'figures/${item}/countscope-f7.png',
        'figures/${item}/countscope-f8.png', 'figures/${item}/countscope-f9.png', 'figures/${item}/countscope-f10.png',
        'figures/${item}/countscope-f11.png', 'figures/${item}/countscope-f12.png', 'figures/${item}/countscope-f13.png',
        'paper_tables/${item}/countscope-text.csv', 'figures/${item}/control-untrained.png', 'figures/${item}/control-length.png',
        'paper_tables/${item}/control-digits.csv', 'figures/${item}/control-whole-number.png', 'figures/${item}/control-ablation.png',
        'paper_tables/${item}/control-prompts.csv', 'paper_tables/${item}/control-patching.csv', 'paper_tables/${item}/control-bridge.csv',
        'paper_tables/${item}/control-precision.csv', 'paper_tables/${item}/control-failures.csv', 'figures/${item}/control-count.png',
        'figures/${item}/control-unique-lengths.png', 'figures/${item}/control-unique-patch.png', 'paper_tables/${item}/control-map.csv']
      outs:
      - paper_tables/${item}/cells.csv: *plain
      - paper_tables/${item}/verdicts.csv: *plain
      - paper_tables/${item}/claims.csv: *plain
      - results/${item}/report.html: *plain
      metrics:
      - paper_tables/${item}/metrics.json: *plain
