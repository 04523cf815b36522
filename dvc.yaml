# Written by `artifact pipeline` from the registry of exhibits and params.yaml. Edits here are lost.
stages:
  stimuli-routing:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage stimuli ${item} routing
      deps: [requirements.lock, artifact/pipeline/measuring.py, artifact/routing/stimuli.py, 
          artifact/routing/params.py]
      params: [routing.stimuli]
      outs:
      - results/${item}/stimuli/routing: {cache: false}
  stimuli-lists:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage stimuli ${item} lists
      deps: [requirements.lock, artifact/pipeline/measuring.py, artifact/countscope/sampling.py, 
          artifact/countscope/params.py, artifact/countscope/lists.py]
      params: ['profiles.${item}.seeds', countscope.lists, 'profiles.${item}.lists']
      outs:
      - results/${item}/stimuli/lists: {cache: false}
  stimuli-images:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage stimuli ${item} images
      deps: [requirements.lock, artifact/pipeline/measuring.py, artifact/countscope/sampling.py, 
          artifact/countscope/params.py, artifact/countscope/images.py, artifact/countscope/drawing.py, 
          artifact/models/families.py]
      params: ['profiles.${item}.seeds', countscope.images, countscope.lists.gaps, 'profiles.${item}.images', 'profiles.${item}.models.images',
        models.qwen-vl-7b.family, models.internvl-8b.family, models.smolvlm-256m.family]
      outs:
      - results/${item}/stimuli/images: {cache: false}
  measure-routing-behaviour:
    foreach:
      paper-llama-1b-bf16: {profile: paper, model: llama-1b, dtype: bf16, key: llama-1b}
      paper-llama-1b-fp32: {profile: paper, model: llama-1b, dtype: fp32, key: llama-1b}
      paper-llama-3b-bf16: {profile: paper, model: llama-3b, dtype: bf16, key: llama-3b}
      paper-llama-3b-fp32: {profile: paper, model: llama-3b, dtype: fp32, key: llama-3b}
      paper-qwen-1.5b-bf16: {profile: paper, model: qwen-1.5b, dtype: bf16, key: qwen-1?5b}
      paper-qwen-1.5b-fp32: {profile: paper, model: qwen-1.5b, dtype: fp32, key: qwen-1?5b}
      paper-qwen-3b-bf16: {profile: paper, model: qwen-3b, dtype: bf16, key: qwen-3b}
      paper-qwen-3b-fp32: {profile: paper, model: qwen-3b, dtype: fp32, key: qwen-3b}
      paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, key: qwen-7b}
      paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, key: qwen-7b}
      small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, key: smol-1?7b}
      small-smol-360m-bf16: {profile: small, model: smol-360m, dtype: bf16, key: smol-360m}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} routing-behaviour ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/routing', requirements.lock, artifact/pipeline/measuring.py, 
          artifact/models, artifact/job.py, artifact/readings.py, artifact/schema.py, artifact/routing/measure, 
          artifact/routing/rules.py]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, routing.method, 'routing.models.${item.key}',
        'profiles.${item.profile}.routing']
      outs:
      - results/${item.profile}/routing-behaviour/${item.model}-${item.dtype}: {cache: false}
  measure-routing-mechanism:
    foreach:
      paper-llama-1b-bf16: {profile: paper, model: llama-1b, dtype: bf16, key: llama-1b}
      paper-llama-1b-fp32: {profile: paper, model: llama-1b, dtype: fp32, key: llama-1b}
      paper-llama-3b-bf16: {profile: paper, model: llama-3b, dtype: bf16, key: llama-3b}
      paper-llama-3b-fp32: {profile: paper, model: llama-3b, dtype: fp32, key: llama-3b}
      paper-qwen-1.5b-bf16: {profile: paper, model: qwen-1.5b, dtype: bf16, key: qwen-1?5b}
      paper-qwen-1.5b-fp32: {profile: paper, model: qwen-1.5b, dtype: fp32, key: qwen-1?5b}
      paper-qwen-3b-bf16: {profile: paper, model: qwen-3b, dtype: bf16, key: qwen-3b}
      paper-qwen-3b-fp32: {profile: paper, model: qwen-3b, dtype: fp32, key: qwen-3b}
      paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, key: qwen-7b}
      paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, key: qwen-7b}
      small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, key: smol-1?7b}
      small-smol-360m-bf16: {profile: small, model: smol-360m, dtype: bf16, key: smol-360m}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} routing-mechanism ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/routing', requirements.lock, artifact/pipeline/measuring.py, 
          artifact/models, artifact/job.py, artifact/readings.py, artifact/schema.py, artifact/routing/measure, 
          artifact/routing/rules.py]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, routing.method, 'routing.models.${item.key}',
        'profiles.${item.profile}.routing']
      outs:
      - results/${item.profile}/routing-mechanism/${item.model}-${item.dtype}: {cache: false}
  measure-routing-robustness:
    foreach:
      paper-llama-1b-bf16: {profile: paper, model: llama-1b, dtype: bf16, key: llama-1b}
      paper-llama-1b-fp32: {profile: paper, model: llama-1b, dtype: fp32, key: llama-1b}
      paper-llama-3b-bf16: {profile: paper, model: llama-3b, dtype: bf16, key: llama-3b}
      paper-llama-3b-fp32: {profile: paper, model: llama-3b, dtype: fp32, key: llama-3b}
      paper-qwen-1.5b-bf16: {profile: paper, model: qwen-1.5b, dtype: bf16, key: qwen-1?5b}
      paper-qwen-1.5b-fp32: {profile: paper, model: qwen-1.5b, dtype: fp32, key: qwen-1?5b}
      paper-qwen-3b-bf16: {profile: paper, model: qwen-3b, dtype: bf16, key: qwen-3b}
      paper-qwen-3b-fp32: {profile: paper, model: qwen-3b, dtype: fp32, key: qwen-3b}
      paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, key: qwen-7b}
      paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, key: qwen-7b}
      small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, key: smol-1?7b}
      small-smol-1.7b-fp32: {profile: small, model: smol-1.7b, dtype: fp32, key: smol-1?7b}
      small-smol-360m-bf16: {profile: small, model: smol-360m, dtype: bf16, key: smol-360m}
      small-smol-360m-fp32: {profile: small, model: smol-360m, dtype: fp32, key: smol-360m}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} routing-robustness ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/routing', requirements.lock, artifact/pipeline/measuring.py, 
          artifact/models, artifact/job.py, artifact/readings.py, artifact/schema.py, artifact/routing/measure, 
          artifact/routing/rules.py]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, routing.method, 'routing.models.${item.key}',
        'profiles.${item.profile}.routing']
      outs:
      - results/${item.profile}/routing-robustness/${item.model}-${item.dtype}: {cache: false}
  measure-lists-accuracy:
    foreach:
      paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, key: qwen-7b}
      paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, key: qwen-7b}
      paper-llama3-8b-bf16: {profile: paper, model: llama3-8b, dtype: bf16, key: llama3-8b}
      paper-llama3-8b-fp32: {profile: paper, model: llama3-8b, dtype: fp32, key: llama3-8b}
      paper-qwen-vl-7b-bf16: {profile: paper, model: qwen-vl-7b, dtype: bf16, key: qwen-vl-7b}
      paper-qwen-vl-7b-fp32: {profile: paper, model: qwen-vl-7b, dtype: fp32, key: qwen-vl-7b}
      paper-internvl-8b-bf16: {profile: paper, model: internvl-8b, dtype: bf16, key: internvl-8b}
      paper-internvl-8b-fp32: {profile: paper, model: internvl-8b, dtype: fp32, key: internvl-8b}
      small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, key: smol-1?7b}
      small-smolvlm-256m-bf16: {profile: small, model: smolvlm-256m, dtype: bf16, key: smolvlm-256m}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} lists-accuracy ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/lists', requirements.lock, artifact/pipeline/measuring.py, 
          artifact/models, artifact/job.py, artifact/readings.py, artifact/schema.py, artifact/patching, 
          artifact/countscope/measure, artifact/countscope/pairs.py]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, countscope.prompts, 
          countscope.method, countscope.pairs, 'countscope.answer_prefix.${item.key}', 'profiles.${item.profile}.fp32_seeds',
        'profiles.${item.profile}.token_budget']
      outs:
      - results/${item.profile}/lists-accuracy/${item.model}-${item.dtype}: {cache: false}
  measure-lists-patching:
    foreach:
      paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, key: qwen-7b}
      paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, key: qwen-7b}
      paper-llama3-8b-bf16: {profile: paper, model: llama3-8b, dtype: bf16, key: llama3-8b}
      paper-llama3-8b-fp32: {profile: paper, model: llama3-8b, dtype: fp32, key: llama3-8b}
      small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, key: smol-1?7b}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} lists-patching ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/lists', requirements.lock, artifact/pipeline/measuring.py, 
          artifact/models, artifact/job.py, artifact/readings.py, artifact/schema.py, artifact/patching, 
          artifact/countscope/measure, artifact/countscope/pairs.py]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, countscope.prompts, 
          countscope.method, countscope.pairs, 'countscope.answer_prefix.${item.key}', 'profiles.${item.profile}.fp32_seeds',
        'profiles.${item.profile}.token_budget']
      outs:
      - results/${item.profile}/lists-patching/${item.model}-${item.dtype}: {cache: false}
  measure-lists-reading:
    foreach:
      paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, key: qwen-7b}
      paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, key: qwen-7b}
      paper-llama3-8b-bf16: {profile: paper, model: llama3-8b, dtype: bf16, key: llama3-8b}
      paper-llama3-8b-fp32: {profile: paper, model: llama3-8b, dtype: fp32, key: llama3-8b}
      small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, key: smol-1?7b}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} lists-reading ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/lists', requirements.lock, artifact/pipeline/measuring.py, 
          artifact/models, artifact/job.py, artifact/readings.py, artifact/schema.py, artifact/patching, 
          artifact/countscope/measure, artifact/countscope/pairs.py]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, countscope.prompts, 
          countscope.method, countscope.pairs, 'countscope.answer_prefix.${item.key}', 'profiles.${item.profile}.fp32_seeds',
        'profiles.${item.profile}.token_budget']
      outs:
      - results/${item.profile}/lists-reading/${item.model}-${item.dtype}: {cache: false}
  measure-images-accuracy:
    foreach:
      paper-qwen-vl-7b-bf16: {profile: paper, model: qwen-vl-7b, dtype: bf16, key: qwen-vl-7b}
      paper-qwen-vl-7b-fp32: {profile: paper, model: qwen-vl-7b, dtype: fp32, key: qwen-vl-7b}
      paper-internvl-8b-bf16: {profile: paper, model: internvl-8b, dtype: bf16, key: internvl-8b}
      paper-internvl-8b-fp32: {profile: paper, model: internvl-8b, dtype: fp32, key: internvl-8b}
      small-smolvlm-256m-bf16: {profile: small, model: smolvlm-256m, dtype: bf16, key: smolvlm-256m}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} images-accuracy ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/images', requirements.lock, artifact/pipeline/measuring.py, 
          artifact/models, artifact/job.py, artifact/readings.py, artifact/schema.py, artifact/patching, 
          artifact/countscope/measure, artifact/countscope/pairs.py]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, countscope.prompts, 
          countscope.method, countscope.pairs, 'countscope.answer_prefix.${item.key}', 'profiles.${item.profile}.fp32_seeds',
        'profiles.${item.profile}.token_budget']
      outs:
      - results/${item.profile}/images-accuracy/${item.model}-${item.dtype}: {cache: false}
  measure-images-patching:
    foreach:
      paper-qwen-vl-7b-bf16: {profile: paper, model: qwen-vl-7b, dtype: bf16, key: qwen-vl-7b}
      paper-qwen-vl-7b-fp32: {profile: paper, model: qwen-vl-7b, dtype: fp32, key: qwen-vl-7b}
      paper-internvl-8b-bf16: {profile: paper, model: internvl-8b, dtype: bf16, key: internvl-8b}
      paper-internvl-8b-fp32: {profile: paper, model: internvl-8b, dtype: fp32, key: internvl-8b}
      small-smolvlm-256m-bf16: {profile: small, model: smolvlm-256m, dtype: bf16, key: smolvlm-256m}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} images-patching ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/images', requirements.lock, artifact/pipeline/measuring.py, 
          artifact/models, artifact/job.py, artifact/readings.py, artifact/schema.py, artifact/patching, 
          artifact/countscope/measure, artifact/countscope/pairs.py]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, countscope.prompts, 
          countscope.method, countscope.pairs, 'countscope.answer_prefix.${item.key}', 'profiles.${item.profile}.fp32_seeds',
        'profiles.${item.profile}.token_budget']
      outs:
      - results/${item.profile}/images-patching/${item.model}-${item.dtype}: {cache: false}
  measure-controls:
    foreach:
      paper-llama-1b-bf16: {profile: paper, model: llama-1b, dtype: bf16, key: llama-1b}
      paper-llama-1b-fp32: {profile: paper, model: llama-1b, dtype: fp32, key: llama-1b}
      paper-llama-3b-bf16: {profile: paper, model: llama-3b, dtype: bf16, key: llama-3b}
      paper-llama-3b-fp32: {profile: paper, model: llama-3b, dtype: fp32, key: llama-3b}
      paper-qwen-1.5b-bf16: {profile: paper, model: qwen-1.5b, dtype: bf16, key: qwen-1?5b}
      paper-qwen-1.5b-fp32: {profile: paper, model: qwen-1.5b, dtype: fp32, key: qwen-1?5b}
      paper-qwen-3b-bf16: {profile: paper, model: qwen-3b, dtype: bf16, key: qwen-3b}
      paper-qwen-3b-fp32: {profile: paper, model: qwen-3b, dtype: fp32, key: qwen-3b}
      paper-qwen-7b-bf16: {profile: paper, model: qwen-7b, dtype: bf16, key: qwen-7b}
      paper-qwen-7b-fp32: {profile: paper, model: qwen-7b, dtype: fp32, key: qwen-7b}
      paper-llama3-8b-bf16: {profile: paper, model: llama3-8b, dtype: bf16, key: llama3-8b}
      paper-llama3-8b-fp32: {profile: paper, model: llama3-8b, dtype: fp32, key: llama3-8b}
      paper-qwen-vl-7b-bf16: {profile: paper, model: qwen-vl-7b, dtype: bf16, key: qwen-vl-7b}
      paper-qwen-vl-7b-fp32: {profile: paper, model: qwen-vl-7b, dtype: fp32, key: qwen-vl-7b}
      paper-internvl-8b-bf16: {profile: paper, model: internvl-8b, dtype: bf16, key: internvl-8b}
      paper-internvl-8b-fp32: {profile: paper, model: internvl-8b, dtype: fp32, key: internvl-8b}
      small-smol-1.7b-bf16: {profile: small, model: smol-1.7b, dtype: bf16, key: smol-1?7b}
      small-smol-360m-bf16: {profile: small, model: smol-360m, dtype: bf16, key: smol-360m}
      small-smolvlm-256m-bf16: {profile: small, model: smolvlm-256m, dtype: bf16, key: smolvlm-256m}
    do:
      cmd: python3 -m artifact.pipeline.stage measure ${item.profile} controls ${item.model} ${item.dtype}
      deps: ['results/${item.profile}/stimuli/routing', 'results/${item.profile}/stimuli/lists', 'results/${item.profile}/stimuli/images',
        requirements.lock, artifact/pipeline/measuring.py, artifact/models, artifact/job.py, artifact/readings.py, 
          artifact/schema.py, artifact/routing/measure, artifact/routing/rules.py, artifact/patching, 
          artifact/countscope/measure, artifact/countscope/pairs.py, artifact/controls/measure]
      params: ['profiles.${item.profile}.seeds', 'models.${item.key}', tie_window, routing.method, routing.models, 
          countscope.prompts, countscope.method, countscope.pairs, countscope.answer_prefix, 'profiles.${item.profile}.fp32_seeds',
        'profiles.${item.profile}.token_budget', controls, 'profiles.${item.profile}.controls', 'profiles.${item.profile}.models']
      outs:
      - results/${item.profile}/controls/${item.model}-${item.dtype}: {cache: false}
  routing-t1:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t1
      deps: ['results/${item}/routing-behaviour', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t1.csv: {cache: false}
      - paper_tables/${item}/routing-t1.md: {cache: false}
      - paper_tables/${item}/routing-t1.tex: {cache: false}
  routing-t2:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t2
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t2.csv: {cache: false}
      - paper_tables/${item}/routing-t2.md: {cache: false}
      - paper_tables/${item}/routing-t2.tex: {cache: false}
  routing-t3:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t3
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t3.csv: {cache: false}
      - paper_tables/${item}/routing-t3.md: {cache: false}
      - paper_tables/${item}/routing-t3.tex: {cache: false}
  routing-t4:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t4
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t4.csv: {cache: false}
      - paper_tables/${item}/routing-t4.md: {cache: false}
      - paper_tables/${item}/routing-t4.tex: {cache: false}
  routing-t5:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t5
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t5.csv: {cache: false}
      - paper_tables/${item}/routing-t5.md: {cache: false}
      - paper_tables/${item}/routing-t5.tex: {cache: false}
  routing-t6:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t6
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t6.csv: {cache: false}
      - paper_tables/${item}/routing-t6.md: {cache: false}
      - paper_tables/${item}/routing-t6.tex: {cache: false}
  routing-t7:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t7
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t7.csv: {cache: false}
      - paper_tables/${item}/routing-t7.md: {cache: false}
      - paper_tables/${item}/routing-t7.tex: {cache: false}
  routing-t8:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t8
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t8.csv: {cache: false}
      - paper_tables/${item}/routing-t8.md: {cache: false}
      - paper_tables/${item}/routing-t8.tex: {cache: false}
  routing-t9:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t9
      deps: ['results/${item}/routing-behaviour', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t9.csv: {cache: false}
      - paper_tables/${item}/routing-t9.md: {cache: false}
      - paper_tables/${item}/routing-t9.tex: {cache: false}
  routing-t10:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t10
      deps: ['results/${item}/routing-mechanism', 'results/${item}/routing-behaviour', requirements.lock, 
          artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t10.csv: {cache: false}
      - paper_tables/${item}/routing-t10.md: {cache: false}
      - paper_tables/${item}/routing-t10.tex: {cache: false}
  routing-t11:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-t11
      deps: ['results/${item}/routing-behaviour', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-t11.csv: {cache: false}
      - paper_tables/${item}/routing-t11.md: {cache: false}
      - paper_tables/${item}/routing-t11.tex: {cache: false}
  routing-f1:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-f1
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present, 
          paper_tables/published/routing.csv, paper_tables/published/countscope.csv, paper_tables/reference]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/routing-f1.png: {cache: false}
      - figures/${item}/routing-f1.pdf: {cache: false}
  routing-f2:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-f2
      deps: ['results/${item}/routing-behaviour', requirements.lock, artifact/exhibits, artifact/routing/present, 
          paper_tables/published/routing.csv, paper_tables/published/countscope.csv, paper_tables/reference]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/routing-f2.png: {cache: false}
      - figures/${item}/routing-f2.pdf: {cache: false}
  routing-f3:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-f3
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present, 
          paper_tables/published/routing.csv, paper_tables/published/countscope.csv, paper_tables/reference]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/routing-f3.png: {cache: false}
      - figures/${item}/routing-f3.pdf: {cache: false}
  routing-f4:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-f4
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present, 
          paper_tables/published/routing.csv, paper_tables/published/countscope.csv, paper_tables/reference]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/routing-f4.png: {cache: false}
      - figures/${item}/routing-f4.pdf: {cache: false}
  routing-f5:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-f5
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present, 
          paper_tables/published/routing.csv, paper_tables/published/countscope.csv, paper_tables/reference]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/routing-f5.png: {cache: false}
      - figures/${item}/routing-f5.pdf: {cache: false}
  routing-f6:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-f6
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present, 
          paper_tables/published/routing.csv, paper_tables/published/countscope.csv, paper_tables/reference]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/routing-f6.png: {cache: false}
      - figures/${item}/routing-f6.pdf: {cache: false}
  routing-f7:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-f7
      deps: ['results/${item}/routing-mechanism', requirements.lock, artifact/exhibits, artifact/routing/present, 
          paper_tables/published/routing.csv, paper_tables/published/countscope.csv, paper_tables/reference]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/routing-f7.png: {cache: false}
      - figures/${item}/routing-f7.pdf: {cache: false}
  routing-robustness:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-robustness
      deps: ['results/${item}/routing-robustness', requirements.lock, artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-robustness.csv: {cache: false}
      - paper_tables/${item}/routing-robustness.md: {cache: false}
      - paper_tables/${item}/routing-robustness.tex: {cache: false}
  routing-text:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} routing-text
      deps: ['results/${item}/routing-behaviour', 'results/${item}/routing-mechanism', requirements.lock, 
          artifact/exhibits, artifact/routing/present]
      params: [routing.reading, tolerances.ratio, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/routing-text.csv: {cache: false}
      - paper_tables/${item}/routing-text.md: {cache: false}
      - paper_tables/${item}/routing-text.tex: {cache: false}
  countscope-s1:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-s1
      deps: ['results/${item}/lists-patching', 'results/${item}/images-patching', requirements.lock, 
          artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-s1.csv: {cache: false}
      - paper_tables/${item}/countscope-s1.md: {cache: false}
      - paper_tables/${item}/countscope-s1.tex: {cache: false}
  countscope-s2:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-s2
      deps: ['results/${item}/images-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-s2.csv: {cache: false}
      - paper_tables/${item}/countscope-s2.md: {cache: false}
      - paper_tables/${item}/countscope-s2.tex: {cache: false}
  countscope-s3:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-s3
      deps: ['results/${item}/images-accuracy', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-s3.csv: {cache: false}
      - paper_tables/${item}/countscope-s3.md: {cache: false}
      - paper_tables/${item}/countscope-s3.tex: {cache: false}
  countscope-s4:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-s4
      deps: ['results/${item}/lists-patching', 'results/${item}/lists-reading', requirements.lock, artifact/exhibits,
        artifact/countscope/present, artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-s4.csv: {cache: false}
      - paper_tables/${item}/countscope-s4.md: {cache: false}
      - paper_tables/${item}/countscope-s4.tex: {cache: false}
  countscope-t2:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t2
      deps: ['results/${item}/images-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t2.csv: {cache: false}
      - paper_tables/${item}/countscope-t2.md: {cache: false}
      - paper_tables/${item}/countscope-t2.tex: {cache: false}
  countscope-t3:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t3
      deps: ['results/${item}/lists-patching', 'results/${item}/images-patching', requirements.lock, 
          artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t3.csv: {cache: false}
      - paper_tables/${item}/countscope-t3.md: {cache: false}
      - paper_tables/${item}/countscope-t3.tex: {cache: false}
  countscope-t4:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t4
      deps: ['results/${item}/lists-patching', 'results/${item}/images-patching', requirements.lock, 
          artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t4.csv: {cache: false}
      - paper_tables/${item}/countscope-t4.md: {cache: false}
      - paper_tables/${item}/countscope-t4.tex: {cache: false}
  countscope-t5:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t5
      deps: ['results/${item}/lists-reading', 'results/${item}/images-patching', requirements.lock, 
          artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t5.csv: {cache: false}
      - paper_tables/${item}/countscope-t5.md: {cache: false}
      - paper_tables/${item}/countscope-t5.tex: {cache: false}
  countscope-t6:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t6
      deps: ['results/${item}/lists-accuracy', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t6.csv: {cache: false}
      - paper_tables/${item}/countscope-t6.md: {cache: false}
      - paper_tables/${item}/countscope-t6.tex: {cache: false}
  countscope-t7:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t7
      deps: ['results/${item}/images-accuracy', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t7.csv: {cache: false}
      - paper_tables/${item}/countscope-t7.md: {cache: false}
      - paper_tables/${item}/countscope-t7.tex: {cache: false}
  countscope-t8:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t8
      deps: ['results/${item}/images-accuracy', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t8.csv: {cache: false}
      - paper_tables/${item}/countscope-t8.md: {cache: false}
      - paper_tables/${item}/countscope-t8.tex: {cache: false}
  countscope-t9:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t9
      deps: ['results/${item}/lists-accuracy', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t9.csv: {cache: false}
      - paper_tables/${item}/countscope-t9.md: {cache: false}
      - paper_tables/${item}/countscope-t9.tex: {cache: false}
  countscope-t10:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t10
      deps: ['results/${item}/lists-patching', 'results/${item}/images-patching', requirements.lock, 
          artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t10.csv: {cache: false}
      - paper_tables/${item}/countscope-t10.md: {cache: false}
      - paper_tables/${item}/countscope-t10.tex: {cache: false}
  countscope-t11:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t11
      deps: ['results/${item}/images-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t11.csv: {cache: false}
      - paper_tables/${item}/countscope-t11.md: {cache: false}
      - paper_tables/${item}/countscope-t11.tex: {cache: false}
  countscope-t12:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t12
      deps: [requirements.lock, artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t12.csv: {cache: false}
      - paper_tables/${item}/countscope-t12.md: {cache: false}
      - paper_tables/${item}/countscope-t12.tex: {cache: false}
  countscope-t13:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t13
      deps: ['results/${item}/images-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t13.csv: {cache: false}
      - paper_tables/${item}/countscope-t13.md: {cache: false}
      - paper_tables/${item}/countscope-t13.tex: {cache: false}
  countscope-t14:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t14
      deps: ['results/${item}/lists-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t14.csv: {cache: false}
      - paper_tables/${item}/countscope-t14.md: {cache: false}
      - paper_tables/${item}/countscope-t14.tex: {cache: false}
  countscope-t15:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t15
      deps: ['results/${item}/lists-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t15.csv: {cache: false}
      - paper_tables/${item}/countscope-t15.md: {cache: false}
      - paper_tables/${item}/countscope-t15.tex: {cache: false}
  countscope-t16:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t16
      deps: [requirements.lock, artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t16.csv: {cache: false}
      - paper_tables/${item}/countscope-t16.md: {cache: false}
      - paper_tables/${item}/countscope-t16.tex: {cache: false}
  countscope-t17:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t17
      deps: ['results/${item}/images-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t17.csv: {cache: false}
      - paper_tables/${item}/countscope-t17.md: {cache: false}
      - paper_tables/${item}/countscope-t17.tex: {cache: false}
  countscope-t18:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t18
      deps: ['results/${item}/lists-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t18.csv: {cache: false}
      - paper_tables/${item}/countscope-t18.md: {cache: false}
      - paper_tables/${item}/countscope-t18.tex: {cache: false}
  countscope-t19:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t19
      deps: ['results/${item}/lists-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t19.csv: {cache: false}
      - paper_tables/${item}/countscope-t19.md: {cache: false}
      - paper_tables/${item}/countscope-t19.tex: {cache: false}
  countscope-t20:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t20
      deps: ['results/${item}/lists-reading', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t20.csv: {cache: false}
      - paper_tables/${item}/countscope-t20.md: {cache: false}
      - paper_tables/${item}/countscope-t20.tex: {cache: false}
  countscope-t21:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-t21
      deps: ['results/${item}/lists-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-t21.csv: {cache: false}
      - paper_tables/${item}/countscope-t21.md: {cache: false}
      - paper_tables/${item}/countscope-t21.tex: {cache: false}
  countscope-f2:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f2
      deps: ['results/${item}/lists-reading', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f2.png: {cache: false}
      - figures/${item}/countscope-f2.pdf: {cache: false}
  countscope-f3:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f3
      deps: ['results/${item}/images-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f3.png: {cache: false}
      - figures/${item}/countscope-f3.pdf: {cache: false}
  countscope-f4:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f4
      deps: ['results/${item}/lists-reading', 'results/${item}/images-patching', requirements.lock, 
          artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py, paper_tables/published/routing.csv, paper_tables/published/countscope.csv, 
          paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f4.png: {cache: false}
      - figures/${item}/countscope-f4.pdf: {cache: false}
  countscope-f5:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f5
      deps: ['results/${item}/lists-reading', 'results/${item}/images-patching', requirements.lock, 
          artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py, paper_tables/published/routing.csv, paper_tables/published/countscope.csv, 
          paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f5.png: {cache: false}
      - figures/${item}/countscope-f5.pdf: {cache: false}
  countscope-f6:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f6
      deps: ['results/${item}/lists-reading', 'results/${item}/images-patching', requirements.lock, 
          artifact/exhibits, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py, paper_tables/published/routing.csv, paper_tables/published/countscope.csv, 
          paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f6.png: {cache: false}
      - figures/${item}/countscope-f6.pdf: {cache: false}
  countscope-f7:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f7
      deps: ['results/${item}/lists-reading', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f7.png: {cache: false}
      - figures/${item}/countscope-f7.pdf: {cache: false}
  countscope-f8:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f8
      deps: ['results/${item}/images-accuracy', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f8.png: {cache: false}
      - figures/${item}/countscope-f8.pdf: {cache: false}
  countscope-f9:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f9
      deps: ['results/${item}/images-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f9.png: {cache: false}
      - figures/${item}/countscope-f9.pdf: {cache: false}
  countscope-f10:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f10
      deps: ['results/${item}/lists-reading', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f10.png: {cache: false}
      - figures/${item}/countscope-f10.pdf: {cache: false}
  countscope-f11:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f11
      deps: ['results/${item}/lists-reading', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f11.png: {cache: false}
      - figures/${item}/countscope-f11.pdf: {cache: false}
  countscope-f12:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f12
      deps: ['results/${item}/images-patching', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f12.png: {cache: false}
      - figures/${item}/countscope-f12.pdf: {cache: false}
  countscope-f13:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-f13
      deps: ['results/${item}/lists-reading', requirements.lock, artifact/exhibits, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/countscope-f13.png: {cache: false}
      - figures/${item}/countscope-f13.pdf: {cache: false}
  countscope-text:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} countscope-text
      deps: ['results/${item}/lists-patching', 'results/${item}/lists-reading', requirements.lock, artifact/exhibits,
        artifact/countscope/present, artifact/countscope/pairs.py, artifact/countscope/params.py]
      params: [statistics, countscope.reading, countscope.pairs, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/countscope-text.csv: {cache: false}
      - paper_tables/${item}/countscope-text.md: {cache: false}
      - paper_tables/${item}/countscope-text.tex: {cache: false}
  control-untrained:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} control-untrained
      deps: ['results/${item}/controls', requirements.lock, artifact/exhibits, artifact/controls/present, 
          artifact/routing/present, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py, paper_tables/published/routing.csv, paper_tables/published/countscope.csv, 
          paper_tables/reference]
      params: [statistics, countscope.reading, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/control-untrained.png: {cache: false}
      - figures/${item}/control-untrained.pdf: {cache: false}
  control-length:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} control-length
      deps: ['results/${item}/controls', requirements.lock, artifact/exhibits, artifact/controls/present, 
          artifact/routing/present, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py, paper_tables/published/routing.csv, paper_tables/published/countscope.csv, 
          paper_tables/reference]
      params: [statistics, countscope.reading, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/control-length.png: {cache: false}
      - figures/${item}/control-length.pdf: {cache: false}
  control-digits:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} control-digits
      deps: ['results/${item}/controls', requirements.lock, artifact/exhibits, artifact/controls/present, 
          artifact/routing/present, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/control-digits.csv: {cache: false}
      - paper_tables/${item}/control-digits.md: {cache: false}
      - paper_tables/${item}/control-digits.tex: {cache: false}
  control-whole-number:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} control-whole-number
      deps: ['results/${item}/controls', requirements.lock, artifact/exhibits, artifact/controls/present, 
          artifact/routing/present, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py, paper_tables/published/routing.csv, paper_tables/published/countscope.csv, 
          paper_tables/reference]
      params: [statistics, countscope.reading, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/control-whole-number.png: {cache: false}
      - figures/${item}/control-whole-number.pdf: {cache: false}
  control-ablation:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} control-ablation
      deps: ['results/${item}/controls', requirements.lock, artifact/exhibits, artifact/controls/present, 
          artifact/routing/present, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py, paper_tables/published/routing.csv, paper_tables/published/countscope.csv, 
          paper_tables/reference]
      params: [statistics, countscope.reading, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - figures/${item}/control-ablation.png: {cache: false}
      - figures/${item}/control-ablation.pdf: {cache: false}
  control-prompts:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} control-prompts
      deps: ['results/${item}/controls', requirements.lock, artifact/exhibits, artifact/controls/present, 
          artifact/routing/present, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/control-prompts.csv: {cache: false}
      - paper_tables/${item}/control-prompts.md: {cache: false}
      - paper_tables/${item}/control-prompts.tex: {cache: false}
  control-patching:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} control-patching
      deps: ['results/${item}/controls', 'results/${item}/lists-patching', 'results/${item}/images-patching', 
          requirements.lock, artifact/exhibits, artifact/controls/present, artifact/routing/present, 
          artifact/countscope/present, artifact/countscope/pairs.py, artifact/countscope/params.py, 
          paper_tables/published/routing.csv, paper_tables/published/countscope.csv, paper_tables/reference]
      params: [statistics, countscope.reading, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/control-patching.csv: {cache: false}
      - paper_tables/${item}/control-patching.md: {cache: false}
      - paper_tables/${item}/control-patching.tex: {cache: false}
      - figures/${item}/control-patching.png: {cache: false}
      - figures/${item}/control-patching.pdf: {cache: false}
  control-bridge:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage exhibit ${item} control-bridge
      deps: ['results/${item}/controls', requirements.lock, artifact/exhibits, artifact/controls/present, 
          artifact/routing/present, artifact/countscope/present, artifact/countscope/pairs.py, 
          artifact/countscope/params.py]
      params: [statistics, countscope.reading, 'profiles.${item}.label', 'profiles.${item}.expected']
      outs:
      - paper_tables/${item}/control-bridge.csv: {cache: false}
      - paper_tables/${item}/control-bridge.md: {cache: false}
      - paper_tables/${item}/control-bridge.tex: {cache: false}
  report:
    foreach: [paper, small]
    do:
      cmd: python3 -m artifact.pipeline.stage report ${item}
      deps: ['results/${item}/routing-behaviour', 'results/${item}/routing-mechanism', 'results/${item}/routing-robustness',
        'results/${item}/lists-accuracy', 'results/${item}/lists-patching', 'results/${item}/lists-reading', 'results/${item}/images-accuracy',
        'results/${item}/images-patching', 'results/${item}/controls', 'paper_tables/${item}/routing-t1.csv', 'paper_tables/${item}/routing-t2.csv',
        'paper_tables/${item}/routing-t3.csv', 'paper_tables/${item}/routing-t4.csv', 'paper_tables/${item}/routing-t5.csv',
        'paper_tables/${item}/routing-t6.csv', 'paper_tables/${item}/routing-t7.csv', 'paper_tables/${item}/routing-t8.csv',
        'paper_tables/${item}/routing-t9.csv', 'paper_tables/${item}/routing-t10.csv', 'paper_tables/${item}/routing-t11.csv',
        'figures/${item}/routing-f1.png', 'figures/${item}/routing-f2.png', 'figures/${item}/routing-f3.png', 'figures/${item}/routing-f4.png',
        'figures/${item}/routing-f5.png', 'figures/${item}/routing-f6.png', 'figures/${item}/routing-f7.png', 'paper_tables/${item}/routing-robustness.csv',
        'paper_tables/${item}/routing-text.csv', 'paper_tables/${item}/countscope-s1.csv', 'paper_tables/${item}/countscope-s2.csv',
        'paper_tables/${item}/countscope-s3.csv', 'paper_tables/${item}/countscope-s4.csv', 'paper_tables/${item}/countscope-t2.csv',
        'paper_tables/${item}/countscope-t3.csv', 'paper_tables/${item}/countscope-t4.csv', 'paper_tables/${item}/countscope-t5.csv',
        'paper_tables/${item}/countscope-t6.csv', 'paper_tables/${item}/countscope-t7.csv', 'paper_tables/${item}/countscope-t8.csv',
        'paper_tables/${item}/countscope-t9.csv', 'paper_tables/${item}/countscope-t10.csv', 'paper_tables/${item}/countscope-t11.csv',
        'paper_tables/${item}/countscope-t12.csv', 'paper_tables/${item}/countscope-t13.csv', 'paper_tables/${item}/countscope-t14.csv',
        'paper_tables/${item}/countscope-t15.csv', 'paper_tables/${item}/countscope-t16.csv', 'paper_tables/${item}/countscope-t17.csv',
        'paper_tables/${item}/countscope-t18.csv', 'paper_tables/${item}/countscope-t19.csv', 'paper_tables/${item}/countscope-t20.csv',
        'paper_tables/${item}/countscope-t21.csv', 'figures/${item}/countscope-f2.png', 'figures/${item}/countscope-f3.png',
        'figures/${item}/countscope-f4.png', 'figures/${item}/countscope-f5.png', 'figures/${item}/countscope-f6.png',
        'figures/${item}/countscope-f7.png', 'figures/${item}/countscope-f8.png', 'figures/${item}/countscope-f9.png',
        'figures/${item}/countscope-f10.png', 'figures/${item}/countscope-f11.png', 'figures/${item}/countscope-f12.png',
        'figures/${item}/countscope-f13.png', 'paper_tables/${item}/countscope-text.csv', 'figures/${item}/control-untrained.png',
        'figures/${item}/control-length.png', 'paper_tables/${item}/control-digits.csv', 'figures/${item}/control-whole-number.png',
        'figures/${item}/control-ablation.png', 'paper_tables/${item}/control-prompts.csv', 'paper_tables/${item}/control-patching.csv',
        'figures/${item}/control-patching.png', 'paper_tables/${item}/control-bridge.csv', requirements.lock, 
          artifact/exhibits, artifact/controls/present, artifact/routing/present, artifact/countscope/present, 
          artifact/countscope/pairs.py, artifact/countscope/params.py, artifact/verify, artifact/report, 
          artifact/routing/claims.py, artifact/countscope/claims.py, paper_tables/published/routing.csv, 
          paper_tables/published/countscope.csv, paper_tables/reference, docs/choices.md]
      params: [tolerances, claims, statistics, routing.reading, countscope.reading, 'profiles.${item}']
      outs:
      - paper_tables/${item}/cells.csv: {cache: false}
      - paper_tables/${item}/verdicts.csv: {cache: false}
      - paper_tables/${item}/claims.csv: {cache: false}
      - results/${item}/report.html: {cache: false}
      metrics:
      - paper_tables/${item}/metrics.json: {cache: false}
