"""The one list of papers, and all that they declare, by name."""

from artifact.papers import countscope, followup, routing
from artifact.papers.followup import controls

PAPERS = {paper.name: paper for paper in (routing.PAPER, countscope.PAPER, controls.PAPER, followup.PAPER)}

STIMULI = {each.name: each for paper in PAPERS.values() for each in paper.stimuli}
EXPERIMENTS = {each.name: each for paper in PAPERS.values() for each in paper.experiments}
EXHIBITS = {each.id: each for paper in PAPERS.values() for each in paper.exhibits}
CLAIMS = [each for paper in PAPERS.values() for each in paper.claims]
APART = [name for paper in PAPERS.values() if paper.apart for name in paper.roles]
OF_THE_PAPERS = [each.name for paper in PAPERS.values() if not paper.apart for each in paper.experiments]
ROLES = {name: role for paper in PAPERS.values() for name, role in paper.roles.items()}
