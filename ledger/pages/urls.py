from django.urls import path

from ledger.pages import editing, statements

urlpatterns = [
    path("export.csv", statements.download_entries, name="ledger-export"),
    path("statement/", statements.statement_page, name="statement"),
    path("statement.csv", statements.download_statement, name="statement-export"),
    path("enter/", editing.enter, name="enter"),
    path("holds/", editing.hold_page, name="holds"),
    path("<int:entry_id>/amend/<slug:kind>/", editing.amend, name="amend"),
]
