from django.urls import path

from ledger.pages import views

urlpatterns = [
    path("", views.entry_list, name="ledger"),
    path("<int:entry_id>/", views.entry_page, name="entry"),
]
