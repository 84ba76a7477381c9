from django.urls import path

from ledger.pages import editing, views

urlpatterns = [
    path("", views.entry_list, name="ledger"),
    path("export.csv", views.export, name="ledger-export"),
    path("enter/", editing.enter, name="enter"),
    path("holds/", editing.hold_page, name="holds"),
    path("<int:entry_id>/", views.entry_page, name="entry"),
    path("<int:entry_id>/amend/<slug:kind>/", editing.amend, name="amend"),
]
