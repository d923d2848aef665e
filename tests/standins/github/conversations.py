"""Issues, pull requests, comments and reviews, with what people can do to them."""

import re
from dataclasses import dataclass

CLOSING_LINK = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?) (?:[\w./-]+)?#(\d+)", re.I)


class Written:
    """Anything with an author and a body that can be edited."""

    def __init__(self, repo, login, body):
        self.repo, self.hub = repo, repo.hub
        self.id = next(self.hub.ids)
        self.node_id = f"{type(self).__name__}_{self.id}"
        self.user, self.body = self.hub.account(login), body
        self.created_at = self.updated_at = self.hub.stamp()
        self.editor = self.edited_at = None
        self.reactions = []
        self.hub.nodes[self.node_id] = self

    def edit(self, body, by=None):
        self.hub.advance(1)  # timestamps have whole seconds, and nobody edits faster
        before, self.body = self.body, body
        self.editor = self.hub.account(by) if by else self.user
        self.edited_at = self.updated_at = self.hub.stamp()
        self.announce("edited", self.editor.login, changes={"body": {"from": before or ""}})


@dataclass
class Event:
    id: int
    issue: "Issue"
    name: str
    login: str
    at: str
    details: dict


class Issue(Written):
    def __init__(self, repo, login, title, body):
        super().__init__(repo, login, body)
        self.number, self.title = len(repo.issues) + 1, title
        self.state, self.closed_at = "open", None
        self.locked = self.deleted = False
        self.comments, self.labels, self.assignees = [], [], []

    def announce(self, action, login, **extra):
        self.updated_at = self.hub.stamp()
        self.hub.webhooks.issue(self, action, login, **extra)

    def record(self, name, login, **details):
        event = Event(next(self.hub.ids), self, name, login, self.hub.stamp(), details)
        self.repo.events.append(event)

    def said_by(self, login):
        return [comment.body for comment in self.comments if comment.user.login == login]

    def comment(self, login, body):
        comment = Comment(self, login, body)
        self.comments.append(comment)
        comment.announce("created", login)
        return comment

    def label(self, login, name):
        self.labels.append(name)
        self._happened("labeled", login, label={"name": name})

    def assign(self, login, assignee):
        self.assignees.append(account := self.hub.account(assignee))
        who = {"login": account.login, "id": account.id, "type": account.type}
        self._happened("assigned", login, assignee=who)

    def rename(self, login, title):
        self.hub.advance(1)
        before, self.title = self.title, title
        self.record("renamed", login, rename={"from": before, "to": title})
        self.announce("edited", login, changes={"title": {"from": before}})

    def close(self, login):
        self.state, self.closed_at = "closed", self.hub.stamp()
        self._happened("closed", login)

    def reopen(self, login):
        self.hub.advance(1)
        self.state, self.closed_at = "open", None
        self._happened("reopened", login)

    def lock(self, login):
        self.locked = True
        self._happened("locked", login)

    def delete(self, login):
        self.deleted = True
        self.announce("deleted", login)

    def _happened(self, name, login, **details):
        self.record(name, login, **details)
        self.announce(name, login, **details)


class Comment(Written):
    def __init__(self, issue, login, body):
        super().__init__(issue.repo, login, body)
        self.issue = issue

    def announce(self, action, login, **extra):
        self.issue.updated_at = self.hub.stamp()
        self.hub.webhooks.comment(self, action, login, **extra)

    def delete(self, login):
        self.issue.comments.remove(self)
        del self.hub.nodes[self.node_id]
        self.announce("deleted", login)


class Pull(Issue):
    def __init__(self, repo, login, title, body, head, base="main", draft=False, head_repo=None):
        super().__init__(repo, login, title, body)
        self.head, self.base, self.draft = head, base, draft
        self.head_repo = head_repo or repo
        self.head_sha = self.base_sha = self.merged_by = self.merge_commit = None
        self.reviews, self.requested_reviewers = [], []
        self.follow_branches(login)

    def follow_branches(self, login):
        before = self.head_sha, self.base_sha
        self.head_sha = self.head_repo.branches.get(self.head, self.head_sha)
        self.base_sha = self.repo.branches[self.base]
        if before == (self.head_sha, self.base_sha):
            return
        git = self.repo.git
        git.run("fetch", str(self.head_repo.git.path), f"+{self.head}:refs/pull/{self.number}/head")
        self.merged_tree = git.merged_tree(self.base_sha, self.head_sha)
        self.mergeability_known = False  # GitHub works it out after someone first asks
        counts = git.run("diff", "--numstat", f"{self.base_sha}...{self.head_sha}")
        self.files = [line.replace("-\t", "0\t").split("\t") for line in counts.splitlines()]
        if before[0] not in (None, self.head_sha):
            self.announce("synchronize", login)

    @property
    def inline_comments(self):
        return [c for review in self.reviews if review.submitted_at for c in review.comments]

    def diff(self, path):
        patch = self.repo.git.run("diff", f"{self.base_sha}...{self.head_sha}", "--", path)
        return patch[patch.find("@@") :].rstrip("\n")

    def review(self, login, state="COMMENTED", body="", comments=()):
        """Submit a review. `comments` are (path, line, text)."""
        review = self.start_review(login)
        for path, line, text in comments:
            review.comments.append(InlineComment(review, path, line, text))
        return review.submit(state, body)

    def start_review(self, login):
        self.reviews.append(review := Review(self, login))
        return review

    def approve(self, login, body=""):
        return self.review(login, "APPROVED", body)

    def request_review(self, login, reviewer):
        self.requested_reviewers.append(account := self.hub.account(reviewer))
        who = {"login": account.login, "id": account.id, "type": account.type}
        self._happened("review_requested", login, requested_reviewer=who)

    def make_ready(self, login):
        self.draft = False
        self._happened("ready_for_review", login)

    def fail_ci(self, log="FAILED", **job):
        return self.repo.check(self.head_sha, "failure", log=log, **job)

    def pass_ci(self, **job):
        return self.repo.check(self.head_sha, "success", **job)

    def merge(self, login):
        parents = [self.base_sha, self.head_sha]
        self.merged_by = self.hub.account(login)
        self.merge_commit = self.repo.git.commit_tree(
            login, self.base, self.merged_tree, parents, f"Merge pull request #{self.number}"
        )
        self.record("merged", login)
        self.close(login)
        self.repo.pushed(login)
        for number in CLOSING_LINK.findall(self.body or ""):
            if (issue := self.repo.issues.get(int(number))) and issue.state == "open":
                issue.close(login)


class Review(Written):
    def __init__(self, pull, login):
        super().__init__(pull.repo, login, "")
        self.pull, self.commit = pull, pull.head_sha
        self.state, self.submitted_at, self.comments = "PENDING", None, []

    def announce(self, action, login, **extra):
        self.pull.updated_at = self.hub.stamp()
        self.hub.webhooks.review(self, action, login, **extra)

    def submit(self, state, body):
        self.state, self.body, self.submitted_at = state, body, self.hub.stamp()
        for comment in self.comments:
            comment.updated_at = self.submitted_at
            comment.announce("created", self.user.login)
        self.announce("submitted", self.user.login)
        return self

    def dismiss(self, login):
        self.state = "DISMISSED"
        self.pull.record("review_dismissed", login)
        self.announce("dismissed", login)


class InlineComment(Written):
    def __init__(self, review, path, line, body, parent=None):
        super().__init__(review.repo, review.user.login, body)
        self.review, self.pull, self.parent = review, review.pull, parent
        self.path, self.line = path, line
        self.outdated = self.resolved = False
        # GitHub's hunk runs from the start of the change down to the line in question.
        lines = (self.repo.read(review.commit, path) or "").splitlines()[:line]
        self.hunk = "\n".join([f"@@ -0,0 +1,{len(lines)} @@", *(f"+{text}" for text in lines)])

    @property
    def replies(self):
        return [comment for comment in self.pull.inline_comments if comment.parent is self]

    def announce(self, action, login, **extra):
        self.pull.updated_at = self.hub.stamp()
        self.hub.webhooks.inline_comment(self, action, login, **extra)

    def reply_within(self, review, body):
        review.comments.append(
            reply := InlineComment(review, self.path, self.line, body, self.parent or self)
        )
        return reply

    def reply(self, login, body):
        """GitHub wraps a lone reply in a review of its own."""
        reply = self.reply_within(self.pull.start_review(login), body)
        reply.review.submit("COMMENTED", "")
        return reply

    def delete(self, login):
        self.review.comments.remove(self)
        self.announce("deleted", login)
