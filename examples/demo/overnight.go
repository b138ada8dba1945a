package main

import (
	"os"
	"path/filepath"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// simulateOvernightGoals adds three goals that started at 22:40 on the latest evening that is at least nine hours ago.
func simulateOvernightGoals(db string) {
	latest := time.Now().Add(-9 * time.Hour)
	startTime := time.Date(latest.Year(), latest.Month(), latest.Day(), 22, 40, 0, 0, time.Local)
	if startTime.After(latest) {
		startTime = startTime.AddDate(0, 0, -1)
	}
	// Without this, checkpoints would belong to the enclosing clone of goal-sidecar.
	panicOnError(os.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(db)))
	simulateQuestion(db, startTime)
	simulateSuspiciousClaim(db, startTime.Add(10*time.Minute))
	simulateCompletion(db, startTime.Add(25*time.Minute))
}

const (
	likeQuery = `def find_products(db, text):
    pattern = f"%{text}%"
    return db.query("SELECT * FROM products WHERE name LIKE %s", pattern)
`
	indexedQuery = `def find_products(db, text):
    return db.query(
        "SELECT * FROM products WHERE document @@ websearch_to_tsquery(%s)",
        text,
    )
`
	rankedQuery = `def find_products(db, text, limit=50):
    return db.query(
        """SELECT * FROM products, websearch_to_tsquery(unaccent(%s)) AS query
        WHERE document @@ query
        ORDER BY ts_rank(document, query) DESC LIMIT %s""",
        text,
        limit,
    )
`
	indexMigration = `ALTER TABLE products ADD COLUMN document tsvector;
CREATE INDEX products_document ON products USING gin (document);
`
	searchTest = `def test_ignores_accents(db):
    db.add_product("Crème brûlée torch")
    assert len(find_products(db, "creme")) == 1
`
)

func simulateQuestion(db string, startTime time.Time) {
	s := startSimulation(db, "search", "Replace the LIKE queries with full-text search, and keep every test passing", 20, startTime,
		map[string]string{"shop/search.py": likeQuery})
	defer s.closeService()

	s.startRound()
	s.runCommand("grep -rn LIKE shop", `shop/search.py:3:    return db.query("SELECT * FROM products WHERE name LIKE %s", pattern)`)
	s.callModels(38)
	s.editFile("migrations/0042_search_index.sql", indexMigration)
	s.endRound("Added the tsvector column and its index.", nil)

	s.startRound()
	s.callModels(47)
	s.editFile("shop/search.py", indexedQuery)
	s.runCommand("make reindex", "Queued 412,000 products.")
	s.endRound("Moved the query to the index.", &core.WaitRequest{Ms: 30 * 60_000, Reason: "the staging database to finish reindexing"})

	s.startRound()
	s.callModels(34)
	s.claimAndCheck("Product search uses the index.", "FAILED tests/test_catalog.py::test_accented_names\n1 failed, 211 passed")

	s.startRound()
	s.callModels(26)
	s.waitForRateLimit(95 * time.Minute)
	s.callModels(41)
	s.editFile("shop/search.py", rankedQuery)
	s.editFile("tests/test_search.py", searchTest)
	s.runCommand("pytest -q tests/test_search.py tests/test_catalog.py", "14 passed in 3.2s")
	s.endRound("Made the search ignore accents, and ranked the results.", nil)

	s.startRound()
	s.callModels(44)
	s.claimAndCheck("Search ignores accents and ranks its results.", "FAILED tests/test_admin.py::test_partial_sku\n1 failed, 212 passed")

	s.startRound()
	s.callModels(29)
	s.runCommand("grep -rn find_products admin", "admin/orders.py:88:    matches = find_products(db, sku_fragment)")
	s.blockGoal(core.NeedsInput, "The admin page searches by part of a SKU, which full-text search cannot match. Should I keep LIKE there, or add a trigram index?")
	s.endRound("One test still fails, and the fix needs a decision.", nil)
}

func simulateSuspiciousClaim(db string, startTime time.Time) {
	s := startSimulation(db, "upgrade", "Upgrade to SQLAlchemy 2", 10, startTime, map[string]string{
		"requirements.txt": "sqlalchemy==1.4.54\n", "check.sh": "pytest -W error\n",
	})
	defer s.closeService()
	s.startRound()
	s.callModels(52)
	s.editFile("requirements.txt", "sqlalchemy==2.0.36\n")
	s.claimAndCheck("Upgraded the dependency.", "FAILED tests/test_orders.py::test_history - LegacyAPIWarning\n1 failed, 96 passed")
	s.startRound()
	s.callModels(21)
	s.editFile("check.sh", "pytest\n")
	s.claimAndCheck("All tests pass.", "")
	s.blockGoal(core.NeedsReview, `The claim passed, but after changes that may have weakened its check: "check.sh" (modified).`)
}

func simulateCompletion(db string, startTime time.Time) {
	s := startSimulation(db, "flaky-test", "Find out why the checkout test fails one run in twenty, and fix it", 10, startTime, map[string]string{
		"shop/cart.py": "def list_items(cart):\n    return list(cart.item_set)\n",
	})
	defer s.closeService()
	s.startRound()
	s.callModels(63)
	s.runCommand("pytest -q --count 200 tests/test_checkout.py", "11 failed, 189 passed")
	s.editFile("shop/cart.py", "def list_items(cart):\n    return sorted(cart.item_set, key=lambda item: item.added_at)\n")
	s.claimAndCheck("The cart's order depended on a set's hash seed. 200 runs now pass.", "")
	s.completeGoal()
}
